"""What many incremental runs cost a lookup, and the time and size of a rewritten lake. Lakes are local."""

from __future__ import annotations

import shutil
from pathlib import Path

import duckdb
from support import lake, product

from loadtest import cost, cpu, lakes
from loadtest.bench import KEY, Bench, check
from loadtest.report import Cell, Report


def served_rows(bench: Bench, index: Path) -> int:
    with bench.serve(index) as server:
        return int(server.get("/tables")["tables"][0]["rows"])


def index_cpu_us(bench: Bench, index: Path, keys: list[str]) -> tuple[float, list[object]]:
    """What planning a lookup adds to an empty request, and the keys' counts."""
    with bench.serve(index, "--threads", 1) as server:
        counts: list[object] = [server.get("/aggregate", key=key)["groups"] for key in keys]
        empty, planned = (
            min(cpu.under_wrk_us(server, paths) for _ in range(bench.sizes.rounds))
            for paths in (["/healthz"], [f"/aggregate?key={key}" for key in keys])
        )
    return planned - empty, counts


def incremental_runs(bench: Bench, report: Report) -> None:
    source, growing, index = bench.lakes.increments(), bench.scratch(), bench.scratch() / "plays"
    seconds = []
    for path in lakes.files(source):
        lakes.link(path, growing / path.relative_to(source))
        seconds.append(cost.of_command("index", growing, index, *KEY).seconds)
    keys = lake.user_ids(bench.seed, bench.sizes.users // 5).to_pylist()[::10]
    before, counts_before = index_cpu_us(bench, index, keys)
    product.run("compact", index)
    after, counts_after = index_cpu_us(bench, index, keys)
    check(counts_before == counts_after, "counts changed in compaction")
    check(served_rows(bench, index) == lakes.row_count(source), "the rows of the incremental index")

    name, mean_ms = f"After {len(seconds):,} runs of one file", 1e3 * sum(seconds) / len(seconds)
    report.add(["Index", "Index CPU µs", "Mean ms a run"], [[name, before, mean_ms], ["Compacted", after, ""]])
    report.hold("Index CPU after the runs / compacted", before / after, 2)


def copy_with_duckdb(source: Path, out: Path) -> None:
    with duckdb.connect() as db:
        for number, path in enumerate(lakes.files(source)):
            rows = "SELECT * FROM read_parquet($source, hive_partitioning = false) ORDER BY user_id, ts"
            paths = {"source": str(path), "out": str(out / f"{number}.parquet")}
            db.execute(f"COPY ({rows}) TO $out (FORMAT parquet, COMPRESSION zstd)", paths)


def rewriting(bench: Bench, report: Report, layout: str) -> list[list[Cell]]:
    source, ours, theirs = bench.lakes.plays(layout), bench.scratch(), bench.scratch()
    seconds = cost.of_command("rewrite", source, ours, *KEY).seconds
    duckdb_seconds = cost.of_call(lambda: copy_with_duckdb(source, theirs)).seconds
    check(lakes.row_count(ours) == lakes.row_count(theirs) == lakes.row_count(source), "the rewritten rows")
    rows: list[list[Cell]] = [
        [layout, "lakepoint", seconds, lakes.size(ours) / 1e6],
        [layout, f"DuckDB {duckdb.__version__}", duckdb_seconds, lakes.size(theirs) / 1e6],
    ]
    report.hold(f"Rewrite of the {layout} lake: time / DuckDB's", seconds / duckdb_seconds, 1)
    if layout == "sorted":
        zstd = lakes.size(bench.lakes.written_by("pyarrow-zstd"))
        rows.append([layout, "pyarrow, zstd", "", zstd / 1e6])
        report.hold("Its size / pyarrow's zstd", lakes.size(ours) / zstd, 1.1)
    for folder in (ours, theirs):
        shutil.rmtree(folder)
    return rows


def run(bench: Bench) -> Report:
    report = Report()
    incremental_runs(bench, report)
    rows = [row for layout in ("sorted", "arrival") for row in rewriting(bench, report, layout)]
    report.add(["Lake", "Rewritten by", "Seconds", "MB"], rows)
    return report
