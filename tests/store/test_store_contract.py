"""Every kind of store keeps the same promises, checked against another client of it."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.store_tool import Location, StoreError, fingerprint

PREFIX = "a lake/v=1+1"
ODD_NAMES = ["plain", "a b/c+d", "pct%20/100%", "x=é/日本", "q?a#b&c", "t=09%3A30/a:b", "<&>'\"", "~!*(),;@$[]"]
SLOW = pytest.mark.slow


class Place(Location):
    """With `plant` and `fetch`, which do not go through lakepoint."""

    def __init__(self, url, env, plant, fetch):
        super().__init__(f"{url}/{PREFIX}/", env)
        self.root = Location(url, env)
        self.plant = lambda name, data: plant(f"{PREFIX}/{name}", data)
        self.fetch = lambda name: fetch(f"{PREFIX}/{name}")
        self.plant_outside = plant


def local_place(folder):
    def plant(key, data):
        (folder / key).parent.mkdir(parents=True, exist_ok=True)
        (folder / key).write_bytes(data)

    return Place(folder, {}, plant, lambda key: (folder / key).read_bytes())


def s3_place(minio):
    bucket, client = minio.new_bucket(), minio.client
    return Place(
        f"s3://{bucket}",
        minio.env,
        lambda key, data: client.put_object(Bucket=bucket, Key=key, Body=data),
        lambda key: client.get_object(Bucket=bucket, Key=key)["Body"].read(),
    )


@pytest.fixture(params=["local", "s3", pytest.param("az", marks=SLOW), pytest.param("gs", marks=SLOW)])
def place(request, tmp_path):
    if request.param == "local":
        return local_place(tmp_path)
    if request.param == "s3":
        return s3_place(request.getfixturevalue("minio"))
    emulator = request.getfixturevalue("azurite" if request.param == "az" else "fake_gcs")
    bucket = emulator.new_bucket()
    return Place(
        f"{request.param}://{bucket}",
        emulator.env,
        lambda key, data: emulator.put(bucket, key, data),
        lambda key: emulator.get(bucket, key),
    )


def test_odd_names_survive_listing_reading_and_writing(place):
    for name in ODD_NAMES:
        place.plant(f"in/{name}", name.encode())
        place.put(f"out/{name}", name.encode())
    listed = place.list("in")
    assert set(listed) == {f"in/{name}" for name in ODD_NAMES}
    for name in ODD_NAMES:
        entry, data = listed[f"in/{name}"], name.encode()
        assert entry["size"] == len(data) and entry["etag"] == place.stat(f"in/{name}")["etag"]
        assert abs(entry["modified_ms"] / 1000 - time.time()) < 600
        assert place.read(f"in/{name}", 1, 3, entry["etag"]) == data[1:4]
        assert place.fetch(f"out/{name}") == data


def test_listing_by_level_and_from_a_name(place):
    for name in ["log/1", "log/2", "log/3", "log/old/0", "logs/1", "top"]:
        place.plant(name, b"x")
    place.plant_outside(f"{PREFIX}-sibling/file", b"x")
    assert {name: entry["folder"] for name, entry in place.list(shallow=True).items()} == {
        "log": 1,
        "logs": 1,
        "top": 0,
    }
    assert set(place.list("log/", after="log/2")) == {"log/3", "log/old/0"}
    assert set(place.list("log", after="log/1", shallow=True)) == {"log/2", "log/3", "log/old"}
    assert len(place.list()) == 6 and len(place.root.list()) == 7
    assert place.list("absent") == place.list("top") == {}


@pytest.mark.slow
def test_a_listing_goes_past_its_first_page(place):
    names = {f"many/{n:04} +%" for n in range(5010 if place.url.startswith("az") else 1010)}
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: place.plant(name, b"x"), names))
    assert set(place.list()) == names


@pytest.mark.slow
@pytest.mark.parametrize("place", ["s3", "az"], indirect=True)  # The GCS emulator takes minutes to fill.
def test_a_long_listing_goes_by_its_folders(place):
    first = {f"a/y=1/d={day} +%/{n}" for day in range(4) for n in range(2600)}
    names = first | {"a/top", "a/y=1/d=0 +%.x", "a/y=2/d=0/deep/er", "a/y=2/loose", "z", "z-z/1"}
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: place.plant(name, b"x"), names))
    assert set(place.list()) == names


def test_what_is_not_an_object(place):
    place.plant("folder/file", b"x")
    for name in ["absent", "folder", "", "folder/file/below"]:
        for attempt in (place.stat, place.get, lambda name: place.read(name, 0, 1)):
            with pytest.raises(StoreError, match=r"^not_found: "):
                attempt(name)
    with pytest.raises(StoreError, match=r"^not_found: "):
        place.root.stat("")


def test_one_object_is_a_location(place):
    place.plant("one.parquet", b"PAR1")
    assert Location(place.url + "one.parquet", place.env).get("") == b"PAR1"


def test_empty_and_overlong_objects(place):
    place.put("empty", b"")
    place.put("long", bytes(5000))
    assert place.get("empty") == b"" and place.stat("empty")["size"] == 0
    assert len(place.get("long", 5000)) == 5000
    with pytest.raises(StoreError, match="long: larger than the limit"):
        place.get("long", 4999)
    for offset in (4990, 6000):
        with pytest.raises(StoreError, match=r"^corrupt_data: .*truncated"):
            place.read("long", offset, 20)


def test_a_changed_or_deleted_object_is_stale(place):
    place.plant("file", b"0123456789")
    first = place.stat("file")
    identity = first["etag"], first["version"]
    assert place.read_async("file", 2, 5, *identity)["sum"] == fingerprint(b"23456")
    place.put("file", b"abcdefghij")
    for _ in ("changed", "deleted"):
        with pytest.raises(StoreError, match=r"^stale_index: .*file: (changed or )?deleted since"):
            place.read("file", 2, 5, *identity)
        assert place.read_async("file", 2, 5, *identity)["code"] == "stale_index"
        place.run("delete", "file")


def test_one_of_many_creators_wins(place):
    place.run("check-create")
    assert place.list() == {}
    racers = [place.start("create", "manifest", f"by {n}") for n in range(6)]
    complaints = [racer.communicate()[1] for racer in racers]
    assert sorted(complaint[:9] for complaint in complaints) == [b""] + [b"conflict:"] * 5
    assert place.fetch("manifest") == f"by {complaints.index(b'')}".encode()


@pytest.mark.parametrize("size", [16 << 20, (8 << 20) + 1])
def test_an_upload_in_parts(place, seed, size):
    data = random.Random(seed).randbytes(size)
    place.put("deep/er/big", data)
    assert place.fetch("deep/er/big") == data
    entry = place.list()["deep/er/big"]
    with place.bursts("deep/er/big", entry["etag"]) as bursts:
        reads = bursts.read(8, 300_000, stride=1 << 20)["reads"] + bursts.read(1, 5 << 20)["reads"]
    assert [read["sum"] for read in reads[:8]] == [fingerprint(data[n << 20 :][:300_000]) for n in range(8)]
    assert reads[8]["sum"] == fingerprint(data[: 5 << 20])


def test_an_aborted_or_killed_upload_leaves_the_old_object(place):
    place.put("file", b"old")
    place.run("upload", "file", "abort", data=bytes(9 << 20))
    assert set(place.list()) == {"file"}
    with place.start("upload", "file", "finish") as victim:
        victim.stdin.write(bytes(10 << 20))
        victim.kill()
    assert place.fetch("file") == b"old"
    assert all(name == "file" or name.startswith(".lakepoint-") for name in place.list())


def test_move_replaces_its_target(place):
    place.plant("from a/b+%", b"new")
    place.plant("to a/b+%", b"old")
    place.run("move", "from a/b+%", "to a/b+%")
    place.run("move", "to a/b+%", "fresh/folder/file")
    assert place.fetch("fresh/folder/file") == b"new" and set(place.list(shallow=True)) == {"fresh"}
    with pytest.raises(StoreError, match=r"^not_found: "):
        place.run("move", "absent", "elsewhere")


def test_names_from_the_root_and_foreign_names(place, tmp_path):
    (tmp_path / "foreign").write_bytes(b"far away")
    foreign = f"//file://{tmp_path}/foreign"
    assert place.get(foreign) == b"far away"
    assert place.read_async(foreign, 0, 3)["sum"] == fingerprint(b"far")
    with pytest.raises(StoreError, match="may only be read"):
        place.run("delete", foreign)
    place.plant_outside("beside", b"near")
    assert place.get("/beside" if "://" in place.url else f"{tmp_path}/beside") == b"near"
