"""Forms that only old or unusual writers produce, and files that must be refused."""

import gzip
import random
import struct
import zlib

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import product
from support import thrift_parquet as t
from support.thrift_parquet import OPTIONAL, REPEATED, REQUIRED, Chunk, group, int32s, leaf, levelled


@pytest.fixture
def read(tmp_path, cat, check_point_reads):
    """The values of a file's one column, once its point reads have been checked too."""

    def values(elements, groups, **options):
        path = tmp_path / "file.parquet"
        path.write_bytes(t.file_bytes(elements, groups, **options))
        check_point_reads(path)
        return [row[elements[0][4]] for row in cat(path)]

    return values


@pytest.fixture
def refusal(tmp_path):
    def message(data):
        path = tmp_path / "bad.parquet"
        path.write_bytes(data)
        done = product.run("cat", path, check=False)
        assert done.returncode == 1 and str(path) in done.stderr
        return done.stderr.replace(str(path), "")

    return message


LIST = group("c", OPTIONAL, 1, t.LIST)
TWO_EMPTY_NULL = levelled([0, 1, 0, 0], [2, 2, 1, 0], int32s([1, 2]))
IN_STRUCTS = [[{"n": 1}, {"n": 2}], [], None]
PAIRS = [[{"key": 1, "value": 1}, {"key": 2, "value": 2}], [], None]
LEGACY = {
    "two levels": ([LIST, leaf("n", REPEATED)], [[1, 2], [], None]),
    "array": ([LIST, group("array", REPEATED, 1), leaf("n", REQUIRED)], IN_STRUCTS),
    "tuple": ([LIST, group("c_tuple", REPEATED, 1), leaf("n", REQUIRED)], IN_STRUCTS),
    "other names": ([LIST, group("bag", REPEATED, 1), leaf("n", REQUIRED)], [[1, 2], [], None]),
    "two fields": ([LIST, group("e", REPEATED, 2), leaf("key", REQUIRED), leaf("value", REQUIRED)], PAIRS),
    "outer key_value": (
        [group("c", OPTIONAL, 1, t.MAP_KEY_VALUE), group("map", REPEATED, 2), leaf("k", REQUIRED), leaf("v", REQUIRED)],
        PAIRS,
    ),
    "keys alone": (
        [group("c", OPTIONAL, 1, t.MAP), group("map", REPEATED, 1), leaf("k", REQUIRED)],
        [[1, 2], [], None],
    ),
    "bare repeated": ([group("c", OPTIONAL, 1), leaf("n", REPEATED)], [{"n": [1, 2]}, {"n": []}, None]),
    "bare repeated group": (
        [group("c", OPTIONAL, 1), group("g", REPEATED, 1), leaf("n", REQUIRED)],
        [{"g": IN_STRUCTS[0]}, {"g": []}, None],
    ),
}


@pytest.mark.parametrize("form", LEGACY)
def test_legacy_lists_and_maps(read, form):
    elements, expected = LEGACY[form]
    assert read(elements, [(3, [TWO_EMPTY_NULL] * 2)]) == expected


def test_two_level_lists_of_lists(read):
    elements = [LIST, group("array", REPEATED, 1, t.LIST), leaf("array", REPEATED)]
    assert read(elements, [(1, [levelled([0, 2, 1, 1], [3, 3, 2, 3], int32s([1, 2, 3]))])]) == [[[1, 2], [], [3]]]


@pytest.mark.parametrize("codec", ["none", "snappy", "zstd"])
@pytest.mark.parametrize("longest_page", [20, 2000, 30_000])
def test_pages_that_split_a_row(read, seed, codec, longest_page):
    rng = random.Random(seed)
    rows = [[rng.getrandbits(31) for _ in range(rng.choice([0, 1, 2, 9] * 400 + [25_000]))] for _ in range(3000)]
    entries = [(min(i, 1), value) for row in rows for i, value in enumerate(row or [None])]
    compress, pages, at = bytes if codec == "none" else t.compressor(codec), [], 0
    while part := entries[at : at + rng.randint(1, longest_page)]:
        levels = t.sized(t.runs([r for r, _ in part])) + t.sized(t.runs([v is not None for _, v in part]))
        pages.append(t.data_page(len(part), levels + int32s([v for _, v in part if v is not None]), compress))
        at += len(part)
    chunk = Chunk(b"".join(pages), len(entries), {"none": t.UNCOMPRESSED, "snappy": t.SNAPPY, "zstd": t.ZSTD}[codec])
    assert read([leaf("c", REPEATED)], [(len(rows), [chunk])]) == rows


def test_bit_packed_levels(read):
    page = t.data_page(9, bytes([0b10100000, 0b10000000]) + int32s([1, 2, 3]), levels=t.BIT_PACKED)
    assert read([leaf("c", OPTIONAL)], [(9, [Chunk(page, 9)])]) == [1, None, 2, *[None] * 5, 3]


def hadoop_lz4(raw):
    def frame(*blocks):
        packed = [t.compressor("lz4_raw")(block) for block in blocks]
        return struct.pack(">I", sum(map(len, blocks))) + b"".join(struct.pack(">I", len(p)) + p for p in packed)

    return frame(raw[:1000]) + frame(raw[1000:5000], raw[5000:])


def snappy_with_far_copies(raw):
    """One literal, then copies with four-byte offsets from its start: no block stands alone."""
    half = len(raw) // 2
    copies = (bytes([63 << 2 | 3]) + struct.pack("<I", half)) * (half // 64)
    return t.varint(len(raw)) + bytes([63 << 2]) + struct.pack("<I", half - 1) + raw[:half] + copies


FRAMINGS = {
    "hadoop lz4": (t.LZ4, hadoop_lz4),
    "raw lz4 under the old id": (t.LZ4, t.compressor("lz4_raw")),
    "gzip members": (t.GZIP, lambda raw: gzip.compress(raw[:99_999]) + gzip.compress(raw[99_999:])),
    "zlib": (t.GZIP, zlib.compress),
    "zstd frames": (
        t.ZSTD,
        lambda raw: b"".join(t.compressor("zstd")(raw[i : i + 9999]) for i in range(0, len(raw), 9999)),
    ),
    "snappy with far copies": (t.SNAPPY, snappy_with_far_copies),
}


@pytest.mark.parametrize("framing", FRAMINGS)
@pytest.mark.parametrize("half", [1024, 40_000])
def test_other_framings(read, seed, framing, half):
    rng, (codec, compress) = random.Random(seed), FRAMINGS[framing]
    values = [rng.getrandbits(31) for _ in range(half)] * 2
    chunk = Chunk(t.data_page(len(values), int32s(values), compress), len(values), codec)
    assert read([leaf("c", REQUIRED)], [(len(values), [chunk])]) == values


def test_v2_pages_that_skip_the_codec(read):
    def v2(definitions, values, compressed):
        body, count = t.runs(definitions) + values, len(definitions)
        details = {1: count, 2: definitions.count(0), 3: count, 4: t.PLAIN, 5: 2 * count, 6: 0, 7: compressed}
        return t.page(3, len(body), body, details)

    pages = v2([0] * 70_000, b"", True) + v2([1, 0], int32s([5]), False) + v2([0], b"", True)
    assert read([leaf("c", OPTIONAL)], [(70_003, [Chunk(pages, 70_003, t.SNAPPY)])]) == [None] * 70_000 + [
        5,
        None,
        None,
    ]


WORDS = t.dictionary_page(2, t.strings(["a", "b"]))
WORD = [leaf("c", REQUIRED, t.BYTE_ARRAY, t.ENUM)]


def indices(*numbers):
    return t.data_page(len(numbers), b"\x08" + t.runs(numbers), encoding=t.PLAIN_DICTIONARY)


@pytest.mark.parametrize("offset", [None, t.Wide(0)])
def test_a_dictionary_whose_offset_is_not_given(read, offset):
    assert read(WORD, [(2, [Chunk(WORDS + indices(1, 0), 2, metadata={11: offset})])]) == ["b", "a"]


def test_old_parquet_mr_leaves_a_header_out_of_the_chunk_length(read):
    pages = WORDS + indices(1, 0)
    short = Chunk(pages, 2, metadata={7: t.Wide(len(pages) - 12)})
    assert read(WORD, [(2, [short])] * 2, footer={6: "parquet-mr version 1.2.8"}) == ["b", "a"] * 2


def test_empty_groups_and_useless_pages_are_passed_over(read):
    pages = WORDS + t.page(1, 3, b"idx", {}) + indices(0) + t.data_page(0, b"") + indices(1)
    empty = (0, [Chunk(b"", 0, metadata={9: t.Wide(0)})])
    assert read(WORD, [empty, (2, [Chunk(pages, 2)]), empty, (0, [])]) == ["a", "b"]


def test_int96_past_the_range_of_nanoseconds(read):
    values = struct.pack("<qiqi", 3 * 3600 * 10**9 + 1, 5_373_484, 0, 1_721_426)
    assert read([leaf("c", REQUIRED, t.INT96)], [(2, [Chunk(t.data_page(2, values), 2)])]) == [
        "9999-12-31T03:00:00.000000001Z",
        "0001-01-01T00:00:00.000000000Z",
    ]


def test_an_unknown_logical_type_reads_as_its_physical_one(read):
    assert read([leaf("c", REQUIRED) | {10: {2555: {}}}], [(1, [Chunk(t.data_page(1, int32s([7])), 1)])]) == [7]


NUMBER = [leaf("c", REQUIRED)]
SEVEN = t.data_page(1, int32s([7]))
GOOD = t.file_bytes(NUMBER, [(1, [Chunk(SEVEN, 1)])])


def one_chunk(pages, rows=1, elements=NUMBER, **options):
    return t.file_bytes(elements, [(rows, [Chunk(pages, rows, **options)])])


REFUSED = {
    "empty": (b"", "too short"),
    "truncated": (GOOD[:-1], "truncated"),
    "text": (b"user,time\nu1,2026-01-01\n", "not Parquet"),
    "footer too long": (GOOD[:-8] + b"\xff\xff\xff\x0fPAR1", "longer than the file"),
    "footer of noise": (b"PAR1" + b"\xff" * 20 + b"\x14\0\0\0PAR1", "footer is damaged"),
    "endless thrift": (b"PAR1" + b"\xfc" * 100_000 + struct.pack("<I", 100_000) + b"PAR1", "footer is damaged"),
    "encrypted footer": (GOOD[:-4] + b"PARE", "encryption"),
    "encrypted columns": (t.file_bytes(NUMBER, [(1, [Chunk(SEVEN, 1)])], footer={8: {1: {}}}), "encryption"),
    "lzo": (one_chunk(SEVEN, codec=t.LZO), "column 'c': it is compressed with LZO"),
    "unknown encoding": (one_chunk(t.data_page(1, b"1234", encoding=77)), "encoding number 77"),
    "chunk outside": (one_chunk(SEVEN, metadata={9: t.Wide(10**9)}), "outside the file"),
    "too few rows": (one_chunk(SEVEN, rows=2), "row group 0, column 'c'"),
    "too many rows": (one_chunk(t.data_page(2, int32s([1, 2]))), "rows that the footer counts"),
    "too few values": (one_chunk(t.data_page(2, int32s([1])), rows=2), "values do not decode"),
    "wrong crc": (one_chunk(t.data_page(1, int32s([7]), crc=True)[:-1] + b"\1"), "CRC"),
    "index past the dictionary": (one_chunk(WORDS + indices(2), elements=WORD), "not in the dictionary"),
    "no dictionary": (one_chunk(indices(0), elements=WORD), "not in the dictionary"),
    "level too high": (t.file_bytes([leaf("c", OPTIONAL)], [(1, [levelled([], [2], b"")])]), "levels do not decode"),
    "false size": (one_chunk(t.page(0, 2**30, b"1234", {1: 1, 2: 0}), codec=t.SNAPPY), "impossible sizes"),
    "huge group": (one_chunk(SEVEN, rows=2**31), "more than"),
    "too deep": (t.file_bytes([group("g", REQUIRED, 1)] * 10_000 + NUMBER, []), "nested more than"),
    "missing fields": (t.file_bytes([group("g", REQUIRED, 2**31 - 1)], []), "lacks some of its fields"),
    "wide decimal": (t.file_bytes([leaf("c", REQUIRED, t.BYTE_ARRAY, t.DECIMAL) | {8: 99}], []), "decimal(99,0)"),
    "an item of a null list": (
        t.file_bytes(LEGACY["two levels"][0], [(1, [levelled([0, 1], [0, 2], int32s([1]))])]),
        "no whole rows",
    ),
    "leaves that disagree": (
        t.file_bytes(LEGACY["two fields"][0], [(3, [TWO_EMPTY_NULL, levelled([0] * 3, [2, 2, 0], int32s([1, 2]))])]),
        "no whole rows",
    ),
}


@pytest.mark.parametrize("case", REFUSED)
def test_refusals_name_the_file_and_the_fault(refusal, case):
    data, words = REFUSED[case]
    assert words in refusal(data)


def test_chosen_columns_and_a_limit(tmp_path, cat):
    path = tmp_path / "file.parquet"
    pq.write_table(pa.table({"n": [1, 2, 3], "who": [{"id": 7}, None, {"id": 9}]}), path, row_group_size=1)
    assert cat(path, "--columns", "who.id, N", "--limit", 2) == [{"who.id": 7, "n": 1}, {"who.id": None, "n": 2}]
    assert "who" in product.run("cat", path, "--columns", "nobody", check=False).stderr


def test_small_groups_in_a_store_share_reads(store, cat):
    path = store.root / "odd" / "groups.parquet"
    path.parent.mkdir()
    table = pa.table({"n": range(60_000)})
    pq.write_table(table, path, row_group_size=50)
    before = store.counts()["requests"]
    assert cat("s3://odd/groups.parquet", env=store.env) == table.to_pylist()
    assert store.counts()["requests"] - before <= 4
