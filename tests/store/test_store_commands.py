"""A lake and its index in each store, through the real commands."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import product
from support.mock_service import ranged
from support.store_tool import Location

SLOW = pytest.mark.slow


def parquet(keys, value):
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table({"k": keys, "v": [value] * len(keys)}), sink)
    return sink.getvalue().to_pybytes()


def values(*arguments, env):
    return [json.loads(line)["v"] for line in product.run("lookup", *arguments, env=env).stdout.splitlines()]


@pytest.mark.parametrize(
    ("scheme", "fixture"),
    [("s3", "minio"), pytest.param("az", "azurite", marks=SLOW), pytest.param("gs", "fake_gcs", marks=SLOW)],
)
def test_the_life_of_an_index(request, tmp_path, scheme, fixture):
    service = request.getfixturevalue(fixture)
    root, env = f"{scheme}://{service.new_bucket()}", service.env | {"XDG_CACHE_HOME": str(tmp_path)}
    lake, index = Location(f"{root}/my lake/", env), f"{root}/my index/"
    lake.put("day=1 +%25/part.parquet", parquet(["a", "b"], 1))
    product.run("index", lake.url, index, "--key", "k", env=env)
    lake.put("day=2/part.parquet", parquet(["a", "c"], 2))
    product.run("index", lake.url, index, env=env)
    for command in (["compact"], ["verify", "--deep"], ["gc"]):
        product.run(*command, index, env=env)
    assert values(index, "a", env=env) == [1, 2]

    product.run("rewrite", lake.url, f"{root}/out", "--key", "k", env=env)
    product.run("index", f"{root}/out", tmp_path / "index", "--key", "k", env=env)
    assert values(tmp_path / "index", "a", env=env) == [1, 2]

    with product.Server(index, "--cache", 0, env=env) as server:
        assert [row["v"] for row in server.rows(key="a")] == [1, 2]
        lake.put("day=2/part.parquet", parquet(["c", "a"], 3))
        status, answer = server.ask("/lookup", key="a")
        assert (status, answer["error"]["code"]) == (409, "stale_index")


def test_a_versioned_lake_outlives_an_overwrite(minio, tmp_path):
    bucket = minio.new_bucket()
    minio.client.put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": "Enabled"})
    lake = Location(f"s3://{bucket}", minio.env)
    lake.put("part.parquet", parquet(["a"], 1))
    product.run("index", lake.url, tmp_path / "index", "--key", "k", env=minio.env)
    lake.put("part.parquet", parquet(["a"], 2))
    assert values(tmp_path / "index", "a", env=minio.env) == [1]


def test_one_file_over_http(store, tmp_path):
    (store.root / "web").mkdir()
    (store.root / "web/a b.parquet").write_bytes(parquet(["a"], 1))
    product.run("index", f"{store.url}/web/a%20b.parquet?sig=hush", tmp_path / "index", "--key", "k")
    assert values(tmp_path / "index", "a", env={}) == [1]
    assert not any(b"hush" in path.read_bytes() for path in (tmp_path / "index").rglob("*") if path.is_file())


def test_a_file_whose_changes_cannot_be_seen_is_refused(mock, tmp_path):
    service = mock(lambda request: ranged(request, parquet(["a"], 1)))
    done = product.run("index", f"{service.url}/a.parquet", tmp_path / "index", "--key", "k", check=False)
    assert "neither an ETag nor a Last-Modified" in done.stderr
