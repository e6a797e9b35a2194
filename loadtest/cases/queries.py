"""Answers that need no read, beside Redis; batches, beside one lookup; and a decade, beside a month."""

from __future__ import annotations

import datetime as dt
import json
import urllib.parse
from collections import Counter
from collections.abc import Callable
from functools import partial

import pyarrow.dataset as ds
from support import lake
from support.product import Json, Server
from support.store import STANDARD

from loadtest import cpu, lakes
from loadtest.bench import Bench, check, history_path, rows_in
from loadtest.cases.latency import Figures, Trial
from loadtest.report import Cell, Report

SUMS = ("--sum", "ms_played")
TOTALS = "metrics=count,sum(ms_played)"
BATCH_HISTORIES, BATCH_LATEST = 25, 500


def check_small_answers(bench: Bench, server: Server) -> None:
    for key, rows in bench.histories(bench.sizes.slow_lookups).items():
        totals = {"count": len(rows), "sum(ms_played)": sum(row["ms_played"] for row in rows)}
        check(server.get("/aggregate", key=key, metrics=",".join(totals))["groups"] == [totals], f"totals of {key}")
        check(server.get("/lookup", key=key, order="desc", limit=10)["rows"] == rows[::-1][:10], f"latest of {key}")
        check(server.get("/lookup", key=f"x{key}")["rows"] == [], f"rows for the absent x{key}")


def beside_redis(bench: Bench, report: Report) -> None:
    keys = [key for key, rows in bench.row_counts.items() if rows >= 10][: cpu.REDIS_KEYS]
    requests = {
        "A miss": [f"/lookup?key=x{key[1:]}" for key in keys],
        "A stored aggregate": [f"/aggregate?key={key}&{TOTALS}" for key in keys],
        "A cached lookup of ten rows": [f"/lookup?key={key}&order=desc&limit=10" for key in keys],
    }
    with bench.serve(bench.index(bench.rewritten, *SUMS), "--threads", 1) as server, cpu.redis(bench.sizes) as get_us:
        check_small_answers(bench, server)
        for paths in requests.values():
            cpu.in_turn_us(server, paths * 2)
        measures = {name: partial(cpu.under_wrk_us, server, paths) for name, paths in requests.items()}
        reads = bench.store.counts()["requests"]
        rounds = [
            {"Redis GET": get_us()} | {name: measure() for name, measure in measures.items()}
            for _ in range(bench.sizes.rounds)
        ]
        reads = bench.store.counts()["requests"] - reads
    best = {name: min(costs[name] for costs in rounds) for name in rounds[0]}
    report.add(["Request", "Server CPU µs", "A second a core"], [[name, us, 1e6 / us] for name, us in best.items()])
    for name in requests:
        report.hold(f"{name}: CPU / a Redis GET's", best[name] / best["Redis GET"], 2)
    report.hold("Reads of the lake by those three", reads, 0)


def time_requests(bench: Bench, server: Server, name: str, keys: list[str], ask: Callable[[str], None]) -> Figures:
    return Trial(bench.store, STANDARD, keys, bench.sizes.warm_up).measure(name, ask, server.cpu_seconds)


def time_batches(bench: Bench, server: Server, name: str, size: int, request: Json) -> Figures:
    """No key is in two batches, as far as the lake has keys."""
    users, count = list(bench.row_counts), bench.sizes.warm_up + bench.sizes.slow_lookups
    groups = [[users[(number * size + i) % len(users)] for i in range(size)] for number in range(count)]
    bodies = [json.dumps({"requests": [request | {"key": key} for key in group]}) for group in groups]
    replies = []
    figures = time_requests(
        bench, server, name, bodies, lambda body: replies.append(server.send("POST", "/batch", body))
    )
    for group, (status, reply) in zip(groups, replies, strict=True):
        check(status == 200 and json.loads(reply)["failed"] == 0, f"{name}: {reply[:300]!r}")
        found = [[row["user_id"] for row in result["rows"]] for result in json.loads(reply)["results"]]
        check(found == [[key] * min(bench.row_counts[key], request["limit"]) for key in group], f"{name}: the rows")
    return figures


def cost_row(figures: Figures) -> list[Cell]:
    return [figures.name, figures.p50_ms, figures.cpu_ms, figures.reads]


def batches(bench: Bench, report: Report) -> None:
    with bench.serve(bench.index(bench.rewritten, *SUMS), "--cache", 0) as server:

        def one(key: str) -> None:
            check(rows_in(server.send("GET", history_path(key))[1]) == bench.row_counts[key], f"the count of {key}")

        single = time_requests(bench, server, "One history", list(bench.histories(bench.sizes.slow_lookups)), one)
        kinds: list[tuple[str, int, Json]] = [
            (f"{BATCH_HISTORIES} histories", BATCH_HISTORIES, {"limit": 100_000}),
            (f"The latest row of {BATCH_LATEST} keys", BATCH_LATEST, {"order": "desc", "limit": 1}),
        ]
        timed = [time_batches(bench, server, *kind) for kind in kinds]
    report.add(["Batch", "p50 ms", "CPU ms", "Reads"], [cost_row(figures) for figures in (single, *timed)])
    for figures in timed:
        report.hold(f"{figures.name}: p50 / one history's", figures.p50_ms / single.p50_ms, 3)


def totals_of(rows: list[Json]) -> list[Json]:
    return [{"count": len(rows), "sum(ms_played)": sum(row["ms_played"] for row in rows) if rows else None}]


def top_artists_of(rows: list[Json]) -> list[Json]:
    counts = sorted(Counter(row["artist_id"] for row in rows).items(), key=lambda pair: (-pair[1], pair[0]))
    return [{"artist_id": artist, "count": count} for artist, count in counts[:10]]


def time_window(
    bench: Bench, server: Server, name: str, question: str, days: int, expect: Callable[[list[Json]], list[Json]]
) -> Figures:
    """The window starts and ends at noon, so its edges cut through entries."""
    start = dt.datetime.combine(lake.FIRST_DAY, dt.time(12), dt.UTC)
    end = start + dt.timedelta(days=days)
    window = urllib.parse.urlencode({"from": start.isoformat(), "to": end.isoformat()})
    keys = lake.user_ids(bench.seed, lakes.DECADE_USERS).to_pylist()[: bench.sizes.warm_up + bench.sizes.slow_lookups]
    bodies = {}

    def ask(key: str) -> None:
        bodies[key] = server.send("GET", f"/aggregate?key={key}&{question}&{window}")[1]

    figures = time_requests(bench, server, name, keys, ask)
    inside = ds.field("user_id").isin(keys) & (ds.field("ts") >= start) & (ds.field("ts") < end)
    events = ds.dataset(bench.lakes.decade()).to_table(["user_id", "artist_id", "ms_played"], inside).combine_chunks()
    for key, body in bodies.items():
        rows = events.filter(ds.field("user_id") == key).to_pylist()
        check(json.loads(body).get("groups") == expect(rows), f"{name} of {key}")
    return figures


def decade(bench: Bench, report: Report) -> None:
    spans = {"month": 30, "decade": bench.sizes.decade_days - 1}
    source = bench.lakes.decade()
    with bench.serve(bench.index(source, *SUMS), "--cache", 0) as server:
        totals = [
            time_window(bench, server, f"A {span}'s totals", TOTALS, days, totals_of) for span, days in spans.items()
        ]
    with bench.serve(bench.index(source, *SUMS, "--cover", "ts,artist_id"), "--cache", 0) as server:
        tops = [
            time_window(bench, server, f"A {span}'s top ten", "group_by=artist_id&top=10", days, top_artists_of)
            for span, days in spans.items()
        ]
    report.add(["Aggregate", "p50 ms", "CPU ms", "Reads"], [cost_row(figures) for figures in (*totals, *tops)])
    report.hold("A decade's totals: p50 ms beyond a month's", totals[1].p50_ms - totals[0].p50_ms, 1)
    report.hold("A decade's totals: reads beyond a month's", totals[1].reads - totals[0].reads, 1)
    report.hold("A decade's top ten: reads", tops[1].reads, 0)


def run(bench: Bench) -> Report:
    report = Report()
    for part in (beside_redis, batches, decade):
        part(bench, report)
    return report
