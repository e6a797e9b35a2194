"""A short page of a wide table reads its key's times first, and then only its own rows."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import product

FILES, ROWS, KEYS, WIDTH = 3, 40_000, 300, 24


@pytest.fixture(scope="module")
def scattered(tmp_path_factory, seed):
    """Every key's rows lie all over every file, in no order of time and with ties. `n` is the row's number."""
    root, rng, count = tmp_path_factory.mktemp("scattered"), np.random.default_rng(seed), FILES * ROWS
    columns = {"k": rng.integers(KEYS, size=count), "t": rng.integers(200, size=count), "n": np.arange(count)}
    table = pa.table(columns | {f"c{i}": rng.integers(2**62, size=count) for i in range(WIDTH)})
    (root / "lake").mkdir()
    for i in range(FILES):
        pq.write_table(table.slice(i * ROWS, ROWS), root / "lake" / f"{i}.parquet", use_dictionary=False)
    product.run("index", root / "lake", root / "index", "--key", "k", "--time", "t")
    rows = table.take(np.flatnonzero(columns["k"] == 7)).to_pylist()
    return root / "index", sorted(rows, key=lambda row: (row["t"], row["n"]))


def test_the_latest_row_is_read_without_the_others(scattered):
    index, rows = scattered
    with product.Server(index, "--cache", 0) as server:
        latest, every = server.get("/lookup", key=7, order="desc", limit=1), server.get("/lookup", key=7)
    assert latest["rows"] == rows[-1:] and latest["next_cursor"] and every["rows"] == rows
    assert latest["stats"]["rounds"] == 2 and latest["stats"]["bytes"] < every["stats"]["bytes"] / 5


@pytest.mark.parametrize("cache", [0, "64MiB"])
@pytest.mark.parametrize("order", ["asc", "desc"])
@pytest.mark.parametrize(("start", "end"), [(0, 200), (50, 90), (60, 61)])
def test_short_pages_join_up(scattered, cache, order, start, end):
    index, rows = scattered
    want = [row for row in rows if start <= row["t"] < end][:: 1 if order == "asc" else -1]
    with product.Server(index, "--cache", cache) as server:
        assert server.rows(key=7, order=order, limit=9, to=end, **{"from": start}) == want
