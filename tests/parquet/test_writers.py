"""Files from real writers: `cat` agrees with pyarrow, and point reads agree with the reader behind `cat`."""

import datetime as dt
import functools
import random
import uuid
from decimal import Decimal

import duckdb
import numpy as np
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import lake, product, truth

CODECS = ["none", "snappy", "gzip", "zstd", "lz4", "brotli"]


@functools.cache
def every_type(seed, count):
    rng = random.Random(seed)

    def column(make, kind):
        return pa.array([None if rng.random() < 0.1 else make() for _ in range(count)], kind)

    def word():
        return "".join(rng.choices('ab é"\\\n漢🎧\0', k=rng.randrange(6)))

    def some(make):
        return [None if rng.random() < 0.2 else make() for _ in range(rng.randrange(4))]

    def decimal(digits, scale):
        return Decimal(f"{rng.randrange(1 - 10**digits, 10**digits)}e-{scale}")

    def integer(name):
        return column(lambda: rng.randint(np.iinfo(name).min, np.iinfo(name).max), name)

    integers = {f"{sign}int{bits}": integer(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)}
    return pa.table(
        integers
        | {
            "flag": column(lambda: rng.random() < 0.5, pa.bool_()),
            "half": column(lambda: np.float16(rng.uniform(-99, 99)), pa.float16()),
            "single": column(lambda: rng.uniform(-1e9, 1e9), pa.float32()),
            "double": column(lambda: rng.choice([rng.random(), float("nan"), -float("inf")]), pa.float64()),
            "text": column(word, pa.string()),
            "blob": column(lambda: rng.randbytes(rng.randrange(4)), pa.binary()),
            "fixed": column(lambda: rng.randbytes(3), pa.binary(3)),
            "uuid": column(lambda: uuid.UUID(int=rng.getrandbits(128)).bytes, pa.uuid()),
            "cents": column(lambda: decimal(9, 2), pa.decimal128(9, 2)),
            "long": column(lambda: decimal(18, 0), pa.decimal128(18, 0)),
            "wide": column(lambda: decimal(38, 10), pa.decimal128(38, 10)),
            "widest": column(lambda: decimal(76, 5), pa.decimal256(76, 5)),
            "day": column(lambda: dt.date(1969, 12, 1) + dt.timedelta(rng.randrange(60)), pa.date32()),
            "clock_ms": column(lambda: rng.randrange(86_400_000), pa.time32("ms")),
            "clock_ns": column(lambda: rng.randrange(86_400 * 10**9), pa.time64("ns")),
            "local": column(lambda: rng.randrange(-(10**12), 10**12), pa.timestamp("ms")),
            "instant": column(lambda: rng.randrange(-(10**18), 10**18), pa.timestamp("ns", "UTC")),
            "nothing": pa.nulls(count),
            "who": column(
                lambda: {"id": rng.choice([None, 7]), "home": rng.choice([None, {"city": word()}])},
                pa.struct([("id", pa.int64()), ("home", pa.struct([("city", pa.string())]))]),
            ),
            "plays": column(
                lambda: some(lambda: {"n": rng.randrange(9), "tags": some(word)}),
                pa.list_(pa.struct([("n", pa.int32()), ("tags", pa.list_(pa.string()))])),
            ),
            "counts": column(
                lambda: [(str(i), n) for i, n in enumerate(some(rng.random))], pa.map_(pa.string(), pa.float64())
            ),
            "by_number": column(
                lambda: list(enumerate(some(lambda: some(word)))), pa.map_(pa.int32(), pa.list_(pa.string()))
            ),
        }
    )


@functools.cache
def long_columns(seed, count=40_000):
    """Columns whose pages and dictionaries are cut into many blocks."""
    rng = np.random.default_rng(seed)

    def nulls(share):
        return rng.random(count) < share

    def text(lengths):
        offsets = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
        letters = rng.integers(97, 123, offsets[-1], dtype=np.uint8)
        return pa.StringArray.from_buffers(len(lengths), pa.py_buffer(offsets), pa.py_buffer(letters))

    words = text(rng.integers(0, 50, count // 3))
    giants = text(np.where(nulls(0.0002), 150_000, 3))
    starts = np.concatenate([[0], np.sort(rng.integers(0, count, count - 1)), [count]]).astype(np.int32)
    numbers = pa.array(rng.integers(-(2**62), 2**62, count), mask=nulls(0.2))
    drawn = words.take(pa.array(rng.integers(0, len(words), count), mask=nulls(0.3)))
    return pa.table(
        {
            "rising": np.cumsum(rng.integers(0, 1000, count)),
            "number": numbers,
            "in_runs": np.repeat(rng.integers(0, 2**31, count, dtype=np.int32), rng.geometric(0.3, count))[:count],
            "real": pa.array(rng.random(count), mask=np.arange(count) // 7000 % 2 == 1),
            "word": drawn,
            "giant": giants,
            "flag": pa.array(nulls(0.5), mask=nulls(0.3)),
            "words": pa.ListArray.from_arrays(starts, drawn),
            "pair": pa.StructArray.from_arrays([numbers, drawn], ["n", "w"], mask=pa.array(nulls(0.1))),
        }
    )


DELTAS = {"rising": "DELTA_BINARY_PACKED", "number": "DELTA_BINARY_PACKED", "in_runs": "BYTE_STREAM_SPLIT"}
DELTAS |= {"real": "BYTE_STREAM_SPLIT", "word": "DELTA_BYTE_ARRAY", "giant": "DELTA_LENGTH_BYTE_ARRAY", "flag": "RLE"}
DELTAS |= {"words.list.element": "DELTA_LENGTH_BYTE_ARRAY", "pair.w": "DELTA_BYTE_ARRAY"}
ENCODINGS = {
    "plain": {"use_dictionary": False},
    "dictionary": {"dictionary_pagesize_limit": 280_000},
    "delta": {"use_dictionary": False, "column_encoding": DELTAS},
}

EVERY_ENCODING = dict.fromkeys(["int8", "uint32", "int64", "uint64", "day", "instant"], "DELTA_BINARY_PACKED")
EVERY_ENCODING |= dict.fromkeys(["int32", "half", "single", "double", "uuid", "wide", "local"], "BYTE_STREAM_SPLIT")
EVERY_ENCODING |= dict.fromkeys(["text", "fixed", "widest"], "DELTA_BYTE_ARRAY") | {"blob": "DELTA_LENGTH_BYTE_ARRAY"}
LAYOUTS = {
    **{codec: {"compression": codec, "data_page_version": "1.0"} for codec in CODECS},
    "v2": {"data_page_version": "2.0", "use_dictionary": False, "compression": "zstd"},
    "encodings": {"use_dictionary": False, "column_encoding": EVERY_ENCODING},
    "old types": {"use_deprecated_int96_timestamps": True, "use_compliant_nested_type": False},
    "integer decimals": {"store_decimal_as_integer": True, "write_page_checksum": True},
    "tiny pages": {
        "data_page_version": "1.0",
        "data_page_size": 64,
        "write_batch_size": 7,
        "dictionary_pagesize_limit": 200,
    },
    "tiny groups": {"row_group_size": 90, "write_page_index": True},
    "mixed codecs": {"compression": {"text": "gzip", "int8": "zstd"}, "data_page_size": 64, "write_batch_size": 7},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_type_from_pyarrow(tmp_path, seed, cat, check_point_reads, layout):
    path = tmp_path / "file.parquet"
    pq.write_table(every_type(seed, 300), path, **LAYOUTS[layout])
    assert cat(path) == truth.file_rows(path)
    check_point_reads(path)


def write_with(writer, table, path, codec):
    if writer == "polars":
        polars.DataFrame(table).write_parquet(path, compression=codec)
    else:
        with duckdb.connect(config={"threads": 1}) as connection:
            connection.register("source", table)
            connection.execute(f"COPY source TO '{path}' (COMPRESSION {codec}, PARQUET_VERSION {writer[-2:]})")


@pytest.mark.parametrize("writer", ["polars", "duckdb v1", "duckdb v2"])
def test_every_type_from_other_writers(tmp_path, seed, cat, check_point_reads, writer):
    path, table = tmp_path / "file.parquet", every_type(seed, 300).drop_columns(["half", "widest", "uuid"])
    write_with(writer, table, path, "zstd")
    write_with(writer.replace("v2", "v1"), table, tmp_path / "plain.parquet", "zstd")  # pyarrow refuses the other.
    assert cat(path) == truth.file_rows(tmp_path / "plain.parquet")
    check_point_reads(path)


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize(
    "codec", [pytest.param(codec, marks=[pytest.mark.slow] * (codec in ("brotli", "lz4"))) for codec in CODECS]
)
def test_rows_inside_large_pages(tmp_path, seed, check_point_reads, codec, version, encoding):
    path = tmp_path / "file.parquet"
    level = 1 if codec in ("gzip", "brotli") else None
    options = {"compression": codec, "compression_level": level, "data_page_version": version}
    pq.write_table(long_columns(seed), path, max_rows_per_page=30_000, **options, **ENCODINGS[encoding])
    check_point_reads(path)


@pytest.mark.parametrize("codec", ["snappy", "zstd"])
@pytest.mark.parametrize("writer", ["polars", "duckdb v1", "duckdb v2"])
def test_large_pages_from_other_writers(tmp_path, seed, check_point_reads, writer, codec):
    write_with(writer, long_columns(seed), tmp_path / "file.parquet", codec)
    check_point_reads(tmp_path / "file.parquet")


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_batches_that_cross_pages(tmp_path, seed, cat, check_point_reads, encoding):
    path, table = tmp_path / "file.parquet", long_columns(seed, 9000)
    pq.write_table(table, path, data_page_size=3000, write_batch_size=100, row_group_size=7000, **ENCODINGS[encoding])
    assert cat(path) == truth.spell_table(table)
    check_point_reads(path)


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize(("version", "crc"), [("1.0", False), ("2.0", True)])
@pytest.mark.parametrize("codec", CODECS)
def test_the_first_rows_of_large_pages(tmp_path, seed, cat, codec, version, crc, encoding):
    path, table = tmp_path / "file.parquet", long_columns(seed, 9000)
    words = pa.array(sorted(set(table["word"].drop_null().to_pylist())))
    table = table.append_column("from_the_end", pa.DictionaryArray.from_arrays(~np.arange(9000) % len(words), words))
    options = {"compression": codec, "data_page_version": version, "write_page_checksum": crc}
    level = 1 if codec in ("gzip", "brotli") else None
    pq.write_table(table, path, compression_level=level, max_rows_per_page=5000, **options, **ENCODINGS[encoding])
    expected = truth.spell_table(table.set_column(9, "from_the_end", table[9].cast(words.type))[:400])
    for limit in 1, 10, 400:
        assert cat(path, "--limit", limit) == expected[:limit]


def test_the_first_rows_are_checked_against_their_pages_crc(tmp_path):
    path = tmp_path / "file.parquet"
    options = {"compression": "none", "use_dictionary": False, "write_page_checksum": True}
    pq.write_table(pa.table({"n": range(10_000)}), path, **options)
    path.write_bytes(path.read_bytes().replace((9000).to_bytes(8, "little"), bytes(8)))
    assert "CRC" in product.run("cat", path, "--limit", 1, check=False).stderr


def test_booleans_in_a_page_of_many_blocks(tmp_path, seed, check_point_reads):
    flags = np.random.default_rng(seed).random(500_000) < 0.5
    table = pa.table({"plain": flags, "runs": flags})
    options = {"use_dictionary": False, "column_encoding": {"runs": "RLE"}, "max_rows_per_page": len(flags)}
    pq.write_table(table, tmp_path / "file.parquet", compression={"runs": "snappy"}, **options)
    assert check_point_reads(tmp_path / "file.parquet")["row_bytes"] < 70_000


def test_a_row_of_an_untouched_file_costs_little_of_it(tmp_path, seed, check_point_reads):
    lake.make_lake(tmp_path, seed, users=40_000, days=1, buckets=1)
    (path,) = tmp_path.rglob("*.parquet")
    figures, size = check_point_reads(path), path.stat().st_size
    assert figures["row_bytes"] < size / 8
    assert figures["row_bytes"] < figures["unhinted_row_bytes"] / 2
    assert figures["map_bytes"] < size / 1000


def test_small_groups_and_small_pages_have_small_maps(tmp_path, seed, check_point_reads):
    _, table, _ = next(lake.days_of_events(seed, users=10_000, days=1))
    pq.write_table(table, tmp_path / "groups.parquet", row_group_size=len(table) // 30 + 1, compression="zstd")
    assert check_point_reads(tmp_path / "groups.parquet")["map_bytes"] <= 30 * 12
    pq.write_table(table, tmp_path / "pages.parquet", max_rows_per_page=25, use_dictionary=False)
    assert (
        check_point_reads(tmp_path / "pages.parquet")["map_bytes"] < (tmp_path / "pages.parquet").stat().st_size / 1000
    )


@pytest.mark.parametrize("layout", ["none", "snappy", "v2", "encodings", "tiny pages", "mixed codecs"])
def test_damage_is_refused_or_read_consistently(tmp_path, seed, check_point_reads, layout):
    path = tmp_path / "file.parquet"
    pq.write_table(every_type(seed, 60), path, store_schema=False, write_statistics=False, **LAYOUTS[layout])
    assert check_point_reads(path, damaged_copies=200)["refused"] > 0


@pytest.mark.slow
@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("codec", CODECS)
def test_damage_in_large_pages(tmp_path, seed, check_point_reads, codec, encoding):
    pq.write_table(long_columns(seed, 12_000), tmp_path / "file.parquet", compression=codec, **ENCODINGS[encoding])
    assert check_point_reads(tmp_path / "file.parquet", damaged_copies=40)["refused"] > 0
