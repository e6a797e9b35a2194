"""Delta and Iceberg tables are rewritten from their live rows, and never written to."""

import datetime as dt
import json

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.transforms import DayTransform
from pyiceberg.types import LongType
from support import product
from support.rewriting import contents, data_files, numbers, read_all, refusal, rewrite, versions


def batch(first, land, day):
    return pa.table(
        {
            "user": pa.array([2, 1, 3], pa.int32()),
            "n": range(first, first + 3),
            "land": pa.array([land] * 3, pa.string()),
            "day": [dt.date(2026, 1, day)] * 3,
            "ts": pa.array([dt.datetime(2026, 1, day, 9)] * 3, pa.timestamp("us")),
        }
    )


def rows_of(out, columns):
    query = f"SELECT {columns} FROM read_parquet('{out}/**/*.parquet', hive_partitioning = true) ORDER BY n"
    return duckdb.sql(query).to_arrow_table().to_pylist()


def live_rows(delta):
    return DeltaTable(delta).to_pyarrow_dataset().to_table().sort_by("n").to_pylist()


@pytest.fixture
def delta(tmp_path):
    for number, land in enumerate(["se", "a/b c:é%", None, "se"]):
        write_deltalake(tmp_path / "delta", batch(3 * number, land, 1), mode="append", partition_by=["land", "day"])
    return tmp_path / "delta"


def test_delta_through_deletes_and_updates(delta, tmp_path):
    out = tmp_path / "out"
    rewrite(delta, out)
    assert rows_of(out, '"user", n, land, day, ts') == live_rows(delta)
    DeltaTable(delta).delete("n = 1")
    DeltaTable(delta).update({"n": "99"}, predicate="n = 10")
    DeltaTable(delta).delete("land IS NULL")
    before = versions(delta)
    assert "1 unchanged; 1 dropped" in rewrite(delta, out).stdout
    assert rows_of(out, '"user", n, land, day, ts') == live_rows(delta)
    assert read_all(out).column_names == ["user", "n", "ts"] and versions(delta) == before


def test_a_table_is_never_written_into(delta, tmp_path):
    rewrite(delta, tmp_path / "plain")
    before = versions(delta)
    for lake, out in ((delta, delta / "x"), (tmp_path / "plain", delta), (tmp_path / "plain", delta / "land=se" / "x")):
        assert str(delta) in refusal(lake, out, "--key", "user")
    assert versions(delta) == before


def test_parts_read_the_snapshot_of_their_plan(delta, tmp_path):
    rewrite(delta, tmp_path / "whole")
    run = json.loads(rewrite(delta, tmp_path / "out", "--plan", 2).stdout)["run"]
    DeltaTable(delta).delete("n < 5")
    for step in (["--part", 0], ["--part", 1], ["--commit"]):
        product.run("rewrite", delta, tmp_path / "out", "--run", run, *step)
    assert contents(tmp_path / "out") == contents(tmp_path / "whole")


def test_a_part_that_sees_other_files_than_its_plan_is_refused(delta, tmp_path):
    left_out = next((delta / "land=se").rglob("*.parquet")).name
    run = json.loads(rewrite(delta, tmp_path / "out", "--plan", 1, "--exclude", left_out).stdout)["run"]
    assert "--exclude" in refusal(delta, tmp_path / "out", "--run", run, "--part", 0)
    product.run("rewrite", delta, tmp_path / "out", "--run", run, "--part", 0, "--exclude", left_out)


def test_iceberg_through_renames_and_hidden_partitions(tmp_path):
    catalog = SqlCatalog("test", uri=f"sqlite:///{tmp_path}/catalog.db", warehouse=f"file://{tmp_path}/warehouse")
    catalog.create_namespace("db")
    table = catalog.create_table("db.t", batch(0, "se", 1).schema)
    with table.update_spec() as spec:
        spec.add_identity("land").add_field("ts", DayTransform(), "ts_day")
    table.append(pa.concat_tables([batch(0, "se", 1), batch(3, "no", 2)]))
    table.delete("n = 4")
    with table.update_schema() as schema:
        schema.update_column("user", LongType()).rename_column("day", "date").add_column("more", LongType())
    out = tmp_path / "out"
    rewrite(table.metadata_location, out)
    folders = [str(path.parent.relative_to(out)) for path in data_files(out)]
    assert folders == ["land=no/ts_day=2026-01-02", "land=se/ts_day=2026-01-01"]
    assert rows_of(out, '"user", n, land, date, ts, more') == table.scan().to_arrow().sort_by("n").to_pylist()
    for field in pq.read_schema(data_files(out)[0]):
        assert int(field.metadata[b"PARQUET:field_id"]) == table.schema().find_field(field.name).field_id

    table.append(batch(6, "se", 3).rename_columns({"day": "date"}))
    assert "2 unchanged" in rewrite(table.metadata_location, out).stdout
    assert numbers(out) == [0, 1, 2, 3, 5, 6, 7, 8]
