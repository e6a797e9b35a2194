"""A server's CPU time for each request, under load generators that are fast enough to keep it busy."""

from __future__ import annotations

import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from support import product
from support.store import free_port

from loadtest.bench import check
from loadtest.cost import cpu_seconds_of, output, tool
from loadtest.sizes import Sizes

CONNECTIONS = 50
REDIS_KEYS, REDIS_VALUE_BYTES = 1000, 100


def wait_until_idle(cpu_seconds: Callable[[], float]) -> None:
    """A server that has just started may still be warming its index, which is no cost of a lookup."""

    def is_idle() -> bool:
        before = cpu_seconds()
        time.sleep(0.05)
        return cpu_seconds() - before < 0.0005

    product.wait_until(is_idle, 120)


def in_turn_us(server: product.Server, paths: list[str]) -> float:
    """With one client, which asks for each path once."""
    before = server.cpu_seconds()
    for path in paths:
        check(server.send("GET", path)[0] == 200, f"the status of {path}")
    return (server.cpu_seconds() - before) * 1e6 / len(paths)


def under_wrk_us(server: product.Server, paths: list[str]) -> float:
    with tempfile.NamedTemporaryFile("w") as listed:
        print(*paths, sep="\n", file=listed, flush=True)
        options = "-t", 1, "-c", CONNECTIONS, "-d", "1s", "-s", Path(__file__).with_name("wrk.lua")
        before = server.cpu_seconds()
        printed = output(tool("wrk", *options, f"http://127.0.0.1:{server.port}", "--", listed.name))
        replies, failed = map(int, printed.split()[-2:])
    check(replies > 0 and failed == 0, f"{failed} of {replies} requests like {paths[0]} failed")
    return (server.cpu_seconds() - before) * 1e6 / replies


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def redis(sizes: Sizes) -> Iterator[Callable[[], float]]:
    """Starts Redis, and gives a function that measures a GET's microseconds."""
    port = free_port()
    command = tool("redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "")
    options = "-h", "127.0.0.1", "-p", port, "-c", CONNECTIONS, "-r", REDIS_KEYS, "-d", REDIS_VALUE_BYTES, "-q"
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:

        def get_us() -> float:
            before = cpu_seconds_of(server.pid)
            output(tool("redis-benchmark", *options, "-t", "get", "-n", sizes.redis_gets))
            return (cpu_seconds_of(server.pid) - before) * 1e6 / sizes.redis_gets

        try:
            product.wait_until(lambda: is_listening(port))
            output(tool("redis-benchmark", *options, "-t", "set", "-n", 20 * REDIS_KEYS))
            yield get_us
        finally:
            server.terminate()
