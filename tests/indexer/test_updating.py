"""Later runs: settings, changes to the lake, and lakes caught in mid-change."""

import shutil
import signal
import threading
import time

import deltalake
import pyarrow as pa
import pytest
from support import product
from support.upkeep import Table

KEYED = ("--key", "k", "--time", "t")


def test_with_nothing_new_nothing_is_written(table):
    table.put("a", k=[1], t=[1], s=["x"])
    flags = (*KEYED, "--cover", "s", "--secondary", "s", "--sum", "t", "--buckets", 4, "--exclude", "z*")
    table.run("index", *flags)
    before = table.objects()
    assert "up to date" in table.run("index", *flags) and "up to date" in table.run("index")
    assert "compact already" in table.run("compact") and "deleted 0" in table.run("gc", "--grace", 0)
    assert table.objects() == before


def test_only_new_and_changed_files_are_read(tmp_path, minio, proxy):
    bucket, read = minio.new_bucket(), set()
    local = Table(tmp_path / "lake", tmp_path / "index", proxy.env)
    table = Table(f"s3://{bucket}/lake", local.index, proxy.env)

    def upload(name, time):
        minio.client.upload_file(str(local.put(name, k=[1], t=[time])), bucket, f"lake/{name}.parquet")

    for number, name in enumerate(["kept", "changed", "gone"]):
        upload(name, number)
    table.run("index", *KEYED)
    upload("changed", 3)
    upload("new", 4)
    minio.client.delete_object(Bucket=bucket, Key="lake/gone.parquet")
    proxy.handle = lambda request: read.add(request.path) or request.forward()
    assert "added 2 files" in (summary := table.run("index")) and "retired 2" in summary
    assert {path.rpartition("/")[2] for path in read if path.endswith(".parquet")} == {"changed.parquet", "new.parquet"}
    assert table.column("t", 1) == [0, 3, 4]


def test_a_run_that_contradicts_the_settings_is_refused(table, tmp_path):
    table.put("a", k=[1], t=[1])
    table.run("index", "--key", "k")
    assert "built with --key k" in table.fails("index", "--key", "t", status=2)
    assert "built with no --time" in table.fails("index", "--time", "t", status=2)
    other = Table(shutil.copytree(table.lake, tmp_path / "other"), table.index)
    assert f"is the index of {table.lake}" in other.fails("index", status=2)
    assert "up to date" in Table(f"file://{table.lake}/", table.index).run("index", "--key", "K")


def test_secondary_indexes_come_and_go_and_leave_the_rest(table):
    for number in range(2):
        table.put(f"f{number}", k=[1, 2], t=[number] * 2, s=["ab", "b"])
        table.run("index", *KEYED)
    table.run("gc", "--grace", 0)
    primary = {name for name in table.objects() if name.endswith((".keys", ".maps", ".files"))}

    def paths(*flags):
        table.run("index", *flags)
        table.run("gc", "--grace", 0)
        table.run("verify", "--deep")
        assert primary <= set(table.objects())
        return [path["kind"] for path in table.inspect()["paths"]]

    table.put("f2", k=[3], t=[2], s=["ab"])
    assert paths("--secondary", "s") == ["key", "secondary"]
    assert table.column("k", "ab", "--by", "s") == [1, 1, 3]
    assert paths("--sorted", "s") == paths("--secondary", "s") == ["key", "sorted"]
    assert table.column("k", "--by", "s", "--prefix", "a") == [1, 1, 3]
    assert paths("--drop-secondary", "s") == ["key"]
    assert "no secondary index" in table.fails("lookup", "ab", "--by", "s", status=2)


def test_covers_and_sums_come_and_go(table):
    table.put("a", k=[1, 1], t=[2, 1], x=[5, 6], y=[7, 8])
    table.run("index", *KEYED)

    def ask(command, *flags):
        answer = table.json(command, 1, "--format", "json", *flags)
        return [list(row.values()) for row in answer.get("rows") or answer["groups"]], answer["stats"]["reads"] > 0

    table.run("index", "--cover", "x", "--sum", "y")
    assert ask("lookup", "--columns", "x") == ([[6], [5]], False)
    assert ask("aggregate", "--metrics", "sum(y)") == ([[15]], False)
    table.run("index", "--drop-cover", "x", "--cover", "y", "--drop-sum", "y", "--sum", "x")
    assert ask("lookup", "--columns", "x") == ([[6], [5]], True)
    assert ask("lookup", "--columns", "y") == ([[8], [7]], False)
    assert ask("aggregate", "--metrics", "sum(x)") == ([[11]], False)


@pytest.mark.parametrize("split", [False, True])
def test_a_secondary_carries_the_covers_and_sums_only_when_asked(table, split):
    table.put("a", k=[1, 2], t=[2, 1], s=["ab", "ab"], x=[5, 6], y=[7, 8])
    assert "--cover or --sum" in table.fails("index", *KEYED, "--cover-by", "s", status=2)

    def from_the_index_alone(*flags):
        table.commit("index", table.prepare("index", *flags)) if split else table.run("index", *flags)
        assert "up to date" in table.run("index", *flags)
        found = []
        for command, flag, asked, want in [
            ("lookup", "--columns", "x", [6, 5]),
            ("lookup", "--columns", "y", [8, 7]),
            ("aggregate", "--metrics", "sum(y)", [15]),
        ]:
            answer = table.json(command, "ab", "--by", "s", flag, asked, "--format", "json")
            assert [row[asked] for row in answer.get("rows") or answer["groups"]] == want
            found += [asked] * (answer["stats"]["reads"] == 0)
        return found

    assert from_the_index_alone(*KEYED, "--secondary", "s", "--cover", "x", "--sum", "y") == []
    assert from_the_index_alone("--cover-by", "s") == from_the_index_alone("--sorted", "s") == ["x", "sum(y)"]
    assert [path["covering"] for path in table.inspect()["paths"]] == [True, True]
    assert from_the_index_alone("--drop-cover", "x", "--cover", "y", "--drop-sum", "y") == ["y", "sum(y)"]
    assert from_the_index_alone("--drop-cover-by", "s") == []


def test_a_column_goes_with_its_files_unless_it_is_indexed(table):
    table.put("a", k=[1], t=[1], old=[1], s=["x"])
    table.put("b", k=[1, 1], t=[2, 3])
    table.run("index", *KEYED)
    table.put("a", k=[1], t=[1], old=["now text"], s=["x"])
    table.run("index", "--secondary", "s")
    assert table.column("old", 1) == ["now text", None, None]
    table.remove("a")
    table.run("index")
    assert table.column("s", 1) == [None, None] and table.column("t", "x", "--by", "s") == []


def test_a_scheduled_command_outlives_a_renamed_key(table):
    table.put("a", user=[1], t=[1])
    table.run("index", "--key", "user", "--time", "t")
    table.put("a", USER=[1], t=[2])
    for _ in range(2):
        table.run("index", "--key", "user", "--time", "t")
    assert table.column("t", 1) == [2]


def test_most_of_a_folder_goes_only_with_a_flag(table):
    for number in range(4):
        table.put(f"f{number}", k=[1], t=[number])
    table.run("index", *KEYED)
    assert "--allow-mass-removal" in table.fails("index", "--include", "f0*")
    shutil.rmtree(table.lake)
    table.put("merged", k=[1] * 4, t=range(4))
    assert "retired 4" in table.run("index")
    table.remove("merged")
    assert "only 0 of its 4 rows" in table.fails("index")
    table.run("index", "--allow-mass-removal")
    assert table.column("t", 1) == []
    table.put("back", k=[1], t=[9])
    table.run("index")
    assert table.column("t", 1) == [9]


def test_a_log_is_believed_and_its_loss_is_refused(table):
    table.put("a", k=[1] * 9, t=range(9))
    table.run("index", *KEYED)
    deltalake.convert_to_deltalake(table.lake)
    table.run("index")
    deltalake.write_deltalake(table.lake, pa.table({"k": [1], "t": [9]}), mode="overwrite")
    table.run("index")
    assert table.column("t", 1) == [9] and table.inspect()["snapshot"] == "version 1"
    shutil.rmtree(table.lake / "_delta_log")
    assert "'delta'" in table.fails("index")


def is_blob_write(request):
    return request.writes and "_blobs/" in request.path and ".lakepoint-" not in request.path


@pytest.mark.parametrize("first_half", ["written", "removed"])
def test_a_swap_that_is_half_done_at_the_listing(proxied, proxy, first_half):
    table = proxied
    table.put("d=0/other", k=[2] * 9, t=range(9))
    table.put("d=1/old", k=[1, 1], t=[1, 2])
    table.run("index", *KEYED)
    table.put("d=1/new0", k=[1], t=[1])
    halves = [lambda: table.put("d=1/new1", k=[1], t=[2]), lambda: table.remove("d=1/old")]
    first, second = halves if first_half == "written" else halves[::-1]
    first()
    proxy.once_before(is_blob_write, second)
    table.run("index")
    assert table.column("t", 1) == [1, 2] and table.inspect()["version"] == 2


def test_a_folder_that_never_stops_swapping_commits_nothing(proxied, proxy):
    table = proxied
    table.put("f", k=[1], t=[0])
    table.run("index", *KEYED)
    table.put("f", k=[1], t=[1])

    def swap(request):
        if request.writes and request.path.endswith(".files"):
            table.put("f", k=[1], t=[2])
        return request.forward()

    proxy.handle = swap
    assert "--settle" in table.fails("index")
    assert "deleted 0" in table.run("gc", "--grace", 0) and table.inspect()["version"] == 1


def test_settle_holds_only_the_folder_that_is_changing(table):
    table.put("d=1/old", k=[1], t=[1])
    table.run("index", *KEYED)
    table.put("d=2/quiet", k=[1], t=[2])
    new, stop = table.put("d=1/new", k=[1], t=[1]), threading.Event()

    def keep_writing():
        while not stop.wait(0.005):
            new.touch()

    writer = threading.Thread(target=keep_writing)
    writer.start()
    try:
        assert "held 1 changing folder at the previous files: d=1" in table.run("index", "--settle", "500ms")
    finally:
        stop.set()
        writer.join()
    assert table.column("t", 1) == [1, 2]
    table.remove("d=1/old")
    assert "held" not in table.run("index", "--settle", "10ms")
    assert table.column("t", 1) == [1, 2]


def test_settle_holds_a_new_folder_while_the_one_that_it_replaces_is_deleted(table):
    for number in range(200):
        table.put(f"d=1/old/{number}", k=[1], t=[number])
    table.run("index", *KEYED)
    table.put("d=1/merged/all", k=[1] * 200, t=range(200))
    table.put("d=2/quiet", k=[2], t=[0])
    process = table.start("index", "--settle", "200ms")
    for number in range(200):
        if process.poll() is None:
            table.remove(f"d=1/old/{number}")
            time.sleep(0.02)
    assert process.communicate() and table.inspect()["rows"] == 201


def test_watch_takes_in_a_folder_that_is_streamed_to(table):
    table.put("0", k=[1], t=[0])
    table.run("index", *KEYED)
    table.put("1", k=[1], t=[1])
    growing = table.put("2", k=[1], t=[2])
    process = table.start("index", "--watch", "--interval", "10ms", "--settle", "50ms")
    stop = threading.Event()

    def keep_writing():
        while not stop.wait(0.002):
            growing.touch()

    writer = threading.Thread(target=keep_writing)
    writer.start()
    try:
        product.wait_until(lambda: table.column("t", 1)[:2] == [0, 1])
    finally:
        stop.set()
        writer.join()
        process.terminate()
        process.communicate()


def test_watch_follows_the_lake_and_outlasts_a_bad_file(table):
    table.put("a", k=[1], t=[1])
    watcher = table.start("index", *KEYED, "--watch", "--interval", "20ms", "--settle", "20ms")

    def wait_for(text):
        deadline = time.monotonic() + 30
        assert any(text in line or time.monotonic() > deadline for line in watcher.stdout)
        assert time.monotonic() < deadline

    try:
        wait_for("Z: nothing new")
        (table.lake / "b.parquet").write_bytes(b"PAR1 cut short")
        wait_for("b.parquet")
        table.put("b", k=[1], t=[2])
        wait_for("Z: committed")
        assert table.column("t", 1) == [1, 2]
    finally:
        watcher.send_signal(signal.SIGTERM)
        watcher.communicate()
    assert watcher.returncode == 0


def test_many_runs_leave_few_segments_and_blobs(table):
    for number in range(30):
        table.put(f"f{number:02}", k=[1], t=[number])
        table.run("index", *KEYED)
    table.run("gc", "--grace", 0)
    assert len(table.inspect()["segments"]) <= 3
    assert sum(name.startswith("_blobs") for name in table.objects()) <= 10
    with product.Server(table.index) as server:
        assert [row["t"] for row in server.rows(key=1)] == list(range(30))


def test_the_time_column_is_covered_only_while_another_is(table):
    table.put("a", k=[1], t=[2], n=[3])
    table.run("index", "--key", "k", "--time", "t", "--cover", "n")
    assert table.inspect()["cover"] == ["n", "t"]
    table.run("index", "--drop-cover", "n")
    assert table.inspect()["cover"] == []
