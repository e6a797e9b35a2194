"""Each command is killed, or meets a full disk, at each of its writes."""

import itertools
import re
import shutil
import threading
from types import SimpleNamespace

import pytest
from support.upkeep import Table

FIRST = ("index", "--key", "k", "--time", "t", "--secondary", "s")
# The command, and the times that a lookup gives after it. Before it they are [1, 2, 3], or there is no index.
CASES = {
    "first": (FIRST, [2, 3, 4]),
    "update": (("index",), [2, 3, 4]),
    "compact": (("compact",), [1, 2, 3]),
    "forget": (("forget", 2), [1, 3]),
    "gc": (("gc", "--grace", 0), [1, 2, 3]),
}
LOCAL_WRITES = ["write", "fsync,fdatasync", "link,linkat,rename,renameat,renameat2", "unlink,unlinkat"]


@pytest.fixture(params=[pytest.param(name, marks=[pytest.mark.slow] * (name in ("first", "gc"))) for name in CASES])
def case(request, table):
    command, after = CASES[request.param]
    for number in (1, 2, 3):
        table.put(f"f{number}", k=[number], t=[number], s=["x"])
        table.run(*FIRST, "--no-compact")
        if number == 2:
            table.run("compact")
    if request.param == "first":
        shutil.rmtree(table.index)
        table.index.mkdir()
    if command[0] == "index":
        table.remove("f1")
        table.put("f4", k=[4], t=[4], s=["x"])
    return SimpleNamespace(command=command, after=after, is_first=request.param == "first")


def row_count(table):
    """From the index alone, since the last version may name a file that has left the lake."""
    return table.json("aggregate", "x", "--by", "s", "--format", "json")["groups"][0]["count"]


def check_recovers(table, case):
    if not case.is_first:
        table.run("verify")
        assert row_count(table) in (3, len(case.after))
    table.run(*case.command)
    table.run("gc", "--grace", 0)
    table.run("verify", "--deep")
    assert table.column("t", "x", "--by", "s") == case.after


@pytest.mark.parametrize("fault", ["signal=KILL", "error=ENOSPC"])
def test_on_local_disk(table, case, fault, tmp_path):
    trace, faults = tmp_path / "trace", 0
    for calls in LOCAL_WRITES:
        for step in itertools.count(1):
            copy = Table(table.lake, shutil.copytree(table.index, tmp_path / f"{calls}-{step}"))
            strace = ["strace", "-f", "-o", str(trace), f"--trace={calls}", f"--inject={calls}:{fault}:when={step}"]
            process = copy.start(*case.command, under=strace)
            printed = process.communicate()[0]
            if "INJECTED" not in trace.read_text() and process.returncode != -9:
                assert process.returncode == 0, printed
                break
            if re.search(r'write\(\d+, "\*", 1\).*INJECTED', trace.read_text()):
                continue  # libuv's lock, which is a byte in a pipe and which no full disk can fail.
            faults += 1
            assert process.returncode in (0, -9) or (process.returncode == 1 and "No space left" in printed), printed
            check_recovers(copy, case)
            assert not any(".lakepoint-" in name for name in copy.objects())
    assert faults >= 4


def test_in_minio(table, case, minio, proxy):
    bucket = minio.new_bucket()
    for step in itertools.count(1):
        minio.upload(table.index, bucket, str(step))
        running = SimpleNamespace(writes=itertools.count(1), started=threading.Event())

        def kill_after(request, step=step, running=running):
            status = request.forward()
            if request.writes and next(running.writes) == step:
                running.started.wait()
                running.process.kill()
            return status

        proxy.handle = kill_after
        running.process = Table(table.lake, f"s3://{bucket}/{step}", proxy.env).start(*case.command)
        running.started.set()
        printed = running.process.communicate()[0]
        if running.process.returncode != -9:
            assert running.process.returncode == 0 and step > 4, printed
            break
        check_recovers(Table(table.lake, f"s3://{bucket}/{step}", minio.env), case)


def is_commit(request):
    return request.writes and request.path.endswith(".manifest")


def test_a_commit_whose_reply_is_lost_counts_once(proxied, proxy):
    lost = []

    def lose_reply(request):
        status = request.forward()
        return lost.append(status) if is_commit(request) and not lost else status

    proxy.handle = lose_reply
    proxied.put("a", k=[1], t=[1])
    proxied.run("index", "--key", "k")
    assert lost == [200] and proxied.inspect()["version"] == 1


def test_a_store_that_ignores_create_if_absent_is_refused(proxied, proxy):
    writes = []

    def always_succeed(request):
        status = request.forward()
        writes.extend([request.path] * request.writes)
        return 200 if status == 412 else status

    proxy.handle = always_succeed
    proxied.put("a", k=[1])
    assert "create" in proxied.fails("index", "--key", "k")
    assert all(".lakepoint-" in path for path in writes)
