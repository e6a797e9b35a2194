"""Latency under an open-loop load, and beside a client that pages through a huge key."""

from __future__ import annotations

import json
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from support.product import Server
from support.store import STANDARD

from loadtest import lakes, open_loop
from loadtest.bench import Bench, check, history_path, memory_mb, rows_in
from loadtest.report import Cell, Report

ZIPF = 0.55
# Lookups a second. The store and the generator share the server's cores, so these leave them room.
UNTOUCHED_RATE, REWRITTEN_RATE, BESIDE_PAGER_RATE = 50, 300, 100
HOT_PAGES = 100


@dataclass
class Load:
    p50_ms: float
    p99_ms: float
    cpu_ms: float
    reads: float
    failed: int


def offer(bench: Bench, server: Server, rate: int, skew: float, seconds: float, seed: int) -> Load:
    """The key of rank r is drawn in proportion to r ** -skew."""
    users = list(bench.row_counts)
    weights = np.arange(1.0, len(users) + 1) ** -skew
    ranks = np.random.default_rng([bench.seed, seed]).choice(len(users), int(rate * seconds), p=weights / weights.sum())
    keys, failed = [users[rank] for rank in ranks], []

    def on_reply(number: int, status: int, body: bytes) -> None:
        if status != 200:
            failed.append(number)
        else:
            check(rows_in(body) == bench.row_counts[keys[number]], f"the count of {keys[number]} under load")

    paths = [f"{history_path(key)}&table=plays" for key in keys]
    reads, cpu = bench.store.counts()["requests"], server.cpu_seconds()
    p50, p99 = np.percentile(open_loop.latencies_ms(server.port, paths, rate, seed, on_reply), [50, 99])
    reads, cpu = bench.store.counts()["requests"] - reads, server.cpu_seconds() - cpu
    return Load(p50, p99, cpu * 1e3 / len(keys), reads / len(keys), len(failed))


def steady_load(bench: Bench, report: Report) -> None:
    rows: list[list[Cell]] = []
    seconds, failed = bench.sizes.load_seconds, 0
    for files, source, rate in (
        ("Untouched", bench.lakes.plays(), UNTOUCHED_RATE),
        ("Rewritten", bench.rewritten, REWRITTEN_RATE),
    ):
        for keys, skew in (("Uniform", 0.0), (f"Zipf {ZIPF}", ZIPF)):
            with bench.serve(bench.index(source)) as server:
                bench.store.behave(**STANDARD)
                offer(bench, server, rate, skew, seconds / 2, seed=0)
                load = offer(bench, server, rate, skew, seconds, seed=1)
            rows.append([files, keys, rate, load.p50_ms, load.p99_ms, load.reads, round(1e3 / load.cpu_ms)])
            failed += load.failed
    report.add(["Files", "Keys", "Offered a second", "p50 ms", "p99 ms", "Reads", "Lookups a second a core"], rows)
    report.hold("Failed lookups", failed, 0)


def hot_page(server: Server, limit: int, cursor: str | None) -> tuple[bytes, str | None]:
    path = f"/lookup?table=hot&key={lakes.HOT_KEY}&limit={limit}" + (f"&cursor={cursor}" if cursor else "")
    status, body = server.send("GET", path)
    check(status == 200, f"a page of the large key: {body[:300]!r}")
    return body, json.loads(b"{" + body[body.rindex(b'"next_cursor":') :])["next_cursor"]


def page_costs(bench: Bench, server: Server, report: Report) -> None:
    limit, cursor, seen = bench.sizes.hot_rows // HOT_PAGES, None, 0
    costs: list[tuple[float, float]] = []
    while cursor or not costs:
        start, cpu = time.perf_counter(), server.cpu_seconds()
        body, cursor = hot_page(server, limit, cursor)
        costs.append(((time.perf_counter() - start) * 1e3, (server.cpu_seconds() - cpu) * 1e3))
        seen += rows_in(body)
    check(seen == bench.sizes.hot_rows, f"the large key gave {seen} rows")

    tenth = len(costs) // 10
    firsts = {"Start": 0, "Middle": (len(costs) - tenth) // 2, "End": len(costs) - tenth}
    medians = {
        place: [statistics.median(column) for column in zip(*costs[first : first + tenth], strict=True)]
        for place, first in firsts.items()
    }
    header = [f"A page of {limit:,} of a key's {seen:,} rows", "p50 ms", "CPU ms"]
    report.add(header, [[place, *figures] for place, figures in medians.items()])
    cpus = [cpu for _, cpu in medians.values()]
    report.hold("The dearest page's CPU / the cheapest's", max(cpus) / min(cpus), 2)
    report.hold("Peak memory of the server that pages, MB", memory_mb(server.process.pid, "VmHWM"), 1000)


def beside_pager(bench: Bench, server: Server, report: Report) -> None:
    done, seconds = threading.Event(), bench.sizes.load_seconds

    def page() -> None:
        cursor = None
        while not done.is_set():
            cursor = hot_page(server, bench.sizes.hot_rows // HOT_PAGES, cursor)[1]

    alone = offer(bench, server, BESIDE_PAGER_RATE, 0, seconds, seed=2)
    with ThreadPoolExecutor(1) as pool:
        pager = pool.submit(page)
        try:
            beside = offer(bench, server, BESIDE_PAGER_RATE, 0, seconds, seed=3)
        finally:
            done.set()
        pager.result()
    loads = {"Alone": alone, "While that key is paged": beside}
    report.add(["Small lookups", "p50 ms", "p99 ms"], [[name, it.p50_ms, it.p99_ms] for name, it in loads.items()])
    report.hold("Small lookups' p99, beside the pager / alone", beside.p99_ms / alone.p99_ms, 2)
    report.hold("Failed lookups beside the pager", beside.failed, 0)


def run(bench: Bench) -> Report:
    report = Report()
    steady_load(bench, report)
    tables = bench.index(bench.rewritten), f"hot={bench.index(bench.lakes.hot_key())}"
    with bench.serve(*tables, "--threads", 1) as server:
        bench.store.behave(**STANDARD)
        page_costs(bench, server, report)
        beside_pager(bench, server, report)
    return report
