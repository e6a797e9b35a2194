"""What it costs to run a program, or a function of this process."""

from __future__ import annotations

import resource
import shlex
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from support import product
from support.tools import find


@dataclass
class Cost:
    seconds: float
    cpu_seconds: float
    peak_mb: float = 0


def least(costs: Iterable[Cost]) -> Cost:
    return min(costs, key=lambda cost: cost.seconds)


def tool(name: str, *args: object) -> list[str]:
    found = find(name)
    if not found:
        raise FileNotFoundError(f"{name} is not installed; ./run bench installs it")
    return [found, *map(str, args)]


def output(command: list[str], text_in: str = "", stdout: int = subprocess.PIPE) -> str:
    done = subprocess.run(command, input=text_in, stdout=stdout, stderr=subprocess.PIPE, encoding="utf-8")
    if done.returncode != 0:
        raise RuntimeError(f"{shlex.join(command)} exited with {done.returncode}: {done.stderr[-500:]}")
    return done.stdout


def cpu_seconds_of(pid: int) -> float:
    return time.clock_gettime(~pid << 3 | 2)  # Linux's id for another process's CPU clock


def children_cpu_seconds() -> float:
    """Of those that have ended."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def of_call(work: Callable[[], object], cpu: Callable[[], float] = time.process_time) -> Cost:
    start, cpu_before = time.perf_counter(), cpu()
    work()
    return Cost(time.perf_counter() - start, cpu() - cpu_before)


def of_command(*args: object) -> Cost:
    """Runs lakepoint, with its output thrown away.

    GNU time measures the memory, as a child of this process would start with this one's peak.
    """
    with tempfile.NamedTemporaryFile("r") as peak:
        timed = tool("time", "-f", "%M", "-o", peak.name, product.BINARY, *args)
        cost = of_call(lambda: output(timed, stdout=subprocess.DEVNULL), children_cpu_seconds)
        return replace(cost, peak_mb=int(peak.read()) * 1024 / 1e6)
