"""A lake of many files and one of many keys, each beside a small lake of the same kind. Lakes are local."""

from __future__ import annotations

import shutil
import time
from pathlib import Path

import numpy as np

from loadtest import cost, cpu, lakes
from loadtest.bench import KEY, Bench, check, history_path, memory_mb, rows_in
from loadtest.report import Cell, Report

COLUMNS = ["Files", "Keys", "Build s", "Build MB", "Index MB", "Start-up ms", "Heap MB", "Resident MB", "Lookup CPU µs"]


def measure(bench: Bench, name: str, source: Path, keys: int, counts: dict[str, int]) -> tuple[list[Cell], float]:
    """Gives the lake's row of the table, and a lookup's CPU. Half of `counts` warms up, and half is timed."""
    index = bench.scratch() / "plays"
    build = cost.of_command("index", source, index, *KEY)
    sample, half = list(counts), len(counts) // 2
    start = time.perf_counter()
    with bench.serve(index, "--cache", 0) as server:
        start_up_ms = (time.perf_counter() - start) * 1e3
        for key in sample[:half]:
            check(rows_in(server.send("GET", history_path(key))[1]) == counts[key], f"the count of {key} in {source}")
        cpu.wait_until_idle(server.cpu_seconds)
        for path in lakes.files(source):  # Writing a large index can push its lake out of the page cache.
            path.read_bytes()
        cpu_us = cpu.in_turn_us(server, [history_path(key) for key in sample[half:]])
        memory = [memory_mb(server.process.pid, field) for field in ("RssAnon", "VmRSS")]
    sizes = [len(lakes.files(source)), keys, build.seconds, build.peak_mb, lakes.size(index) / 1e6]
    shutil.rmtree(index)
    return [name, *sizes, start_up_ms, *memory, cpu_us], cpu_us


def one_row_keys(bench: Bench, keys: int, count: int) -> dict[str, int]:
    numbers = np.random.default_rng(bench.seed).integers(0, keys, count)
    return {str(key): 1 for key in lakes.scattered_keys(numbers)}


def run(bench: Bench) -> Report:
    sizes, report, lookups = bench.sizes, Report(), 10 * bench.sizes.fast_lookups
    users, counts = len(bench.row_counts), dict(list(bench.row_counts.items())[:lookups])
    small, small_us = measure(bench, "The sorted lake", bench.lakes.plays(), users, counts)
    files, files_us = measure(
        bench, f"Its rows in {sizes.many_buckets:,} buckets", bench.lakes.many_files(), users, counts
    )

    source, one_file = bench.lakes.many_keys(), bench.scratch()
    lakes.link(source / lakes.PART, one_file / lakes.PART)
    few, many = sizes.keys_a_file, sizes.keys_a_file * sizes.key_files
    base, base_us = measure(bench, "A row a key", one_file, few, one_row_keys(bench, few, lookups))
    keys, keys_us = measure(bench, "A row a key", source, many, one_row_keys(bench, many, lookups))

    report.add(["Lake", *COLUMNS], [small, files, base, keys])
    report.hold("Many files: a lookup's CPU / the small lake's", files_us / small_us, 2)
    report.hold("Many keys: a lookup's CPU / the small lake's", keys_us / base_us, 2)
    return report
