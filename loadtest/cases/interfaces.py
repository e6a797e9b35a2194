"""The server's CPU time for a cached lookup of 10 rows and of a large page, in each protocol and encoding.

h2load keeps small requests in flight on several connections, as one client would mostly measure the loop's waking.
"""

from __future__ import annotations

import re
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pyarrow.parquet as pq
from support import protos
from support.product import Server

from loadtest import cost, lakes
from loadtest.bench import Bench, check
from loadtest.callers import tool_call
from loadtest.lakes import HOT_KEY
from loadtest.report import Cell, Report
from loadtest.sizes import Sizes

SMALL, CONNECTIONS = 10, 16
MCP_PAGE_ROWS = 1000


@dataclass
class Request:
    path: str
    rows: int
    header: str
    body: bytes = b""
    http2: bool = False


def over_rest(form: str = "json", encoding: str = "identity", http2: bool = False) -> Callable[[int], Request]:
    path, header = f"/lookup?key={HOT_KEY}&format={form}", f"accept-encoding: {encoding}"
    return lambda rows: Request(f"{path}&limit={rows}", rows, header, http2=http2)


def over_grpc(rows: int) -> Request:
    message = protos.message("LookupRequest")(selection={"key": [{"text": HOT_KEY}]}, limit=rows).SerializeToString()
    framed = len(message).to_bytes(5) + message
    return Request("/lakepoint.v1.Lakepoint/Lookup", rows, "content-type: application/grpc", framed, http2=True)


def over_mcp(rows: int) -> Request:
    rows = min(rows, MCP_PAGE_ROWS)
    call = tool_call("lookup", {"key": HOT_KEY, "limit": rows})
    return Request("/mcp", rows, "content-type: application/json", call.encode())


INTERFACES = {
    "JSON, HTTP/1.1": over_rest(),
    "JSON, HTTP/2": over_rest(http2=True),
    "gRPC": over_grpc,
    "NDJSON": over_rest("ndjson"),
    "CSV": over_rest("csv"),
    "JSON, zstd": over_rest(encoding="zstd"),
    "JSON, gzip": over_rest(encoding="gzip"),
    "MCP, HTTP": over_mcp,
}


def one_page(bench: Bench) -> Path:
    """A lake of no more rows than are asked for, as finding a page among millions would hide an interface's cost."""
    folder, rows = bench.scratch(), pq.read_table(lakes.files(bench.lakes.hot_key())[0])
    pq.write_table(rows.slice(0, bench.sizes.page_rows), folder / lakes.PART)
    return folder


def costs_a_row(server: Server, request: Request, rows: int, connections: int) -> tuple[float, float]:
    """CPU seconds and bytes, from repeating the request for this many rows in all."""
    repeats = max(rows // request.rows, connections)
    with tempfile.NamedTemporaryFile(buffering=0) as body:
        body.write(request.body)
        options = ["-n", repeats, "-c", connections, "-H", request.header]
        options += (["-d", body.name] if request.body else []) + ([] if request.http2 else ["--h1"])
        before = server.cpu_seconds()
        printed = cost.output(cost.tool("h2load", *options, f"http://127.0.0.1:{server.port}{request.path}"))
        seconds = server.cpu_seconds() - before
    rows, size = repeats * request.rows, int(re.findall(r"\((\d+)\) data", printed)[0])
    check(f" {repeats} 2xx" in printed and size > 20 * rows, f"the replies to {request.path}: {printed[-500:]}")
    return seconds / rows, size / rows


def costs(server: Server, request_for: Callable[[int], Request], sizes: Sizes) -> list[Cell]:
    """The best of several rounds, after one that fills the cache."""
    (small, _), (large, size) = (
        min(costs_a_row(server, request_for(page), rows, connections) for _ in range(1 + sizes.rounds))
        for page, rows, connections in (
            (SMALL, sizes.page_rows, CONNECTIONS),
            (sizes.page_rows, 2 * sizes.page_rows, 1),
        )
    )
    return [small * SMALL * 1e6, large * sizes.page_rows * 1e3, 1e-6 / large, round(size)]


def run(bench: Bench) -> Report:
    report, rows = Report(), bench.sizes.page_rows
    header = [
        "Interface",
        f"CPU µs, {SMALL} rows",
        f"CPU ms, {rows:,} rows",
        "Million rows a second a core",
        "Bytes a row",
    ]
    with bench.serve(bench.index(one_page(bench)), "--threads", 1) as server:
        report.add(header, [[name, *costs(server, each, bench.sizes)] for name, each in INTERFACES.items()])
    return report
