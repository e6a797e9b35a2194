"""Random changes and upkeep under a running server, held against a scan of the lake."""

import itertools
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import product
from support.indexed import put

KEYS, TAGS = range(6), ["a", "ab", "b"]
FLAGS = [(), (), ("--no-compact",), ("--cover", "n"), ("--drop-cover", "n,t"), ("--sum", "n")]
FLAGS += [("--cover", "n", "--cover-by", "s"), ("--sum", "n", "--cover-by", "s"), ("--drop-cover-by", "s")]


class Model:
    def __init__(self, table, rng):
        self.table, self.rng = table, rng
        self.numbers, self.forgotten, self.walks = itertools.count(), set(), []

    def files(self):
        return sorted(self.table.lake.rglob("*.parquet"))

    def write(self, path):
        rng, count = self.rng, self.rng.choice([0, 1, 5, 40])

        def some(values, kind):
            return pa.array(rng.choices([*values, None], k=count), kind)

        columns = {"k": some(KEYS, rng.choice([pa.int32(), pa.int64()])), "t": some(range(20), pa.int64())}
        numbers = pa.array(itertools.islice(self.numbers, count), pa.int64())
        put(path, rng.choice([3, 100]), **columns, s=some(TAGS, pa.string()), n=numbers)

    def scan(self, column, value):
        rows = [row for path in self.files() for row in pq.ParquetFile(path).read().to_pylist()]
        rows = [row for row in rows if row[column] == value and row["k"] not in self.forgotten]
        return [row["n"] for row in sorted(rows, key=lambda row: -1 if row["t"] is None else row["t"])]

    def change_lake(self):
        for _ in range(self.rng.randint(1, 3)):
            change, files = self.rng.choice(["add", "add", "replace", "remove"]), self.files()
            if change == "add" or not files:
                self.write(self.table.lake / f"d={self.rng.randrange(3)}/{self.rng.randrange(10**6):06}.parquet")
            elif change == "replace":
                self.write(self.rng.choice(files))
            else:
                self.rng.choice(files).unlink()
        flags = self.rng.choice(FLAGS)
        if self.rng.random() < 0.2 and (plan := self.table.json("index", "--allow-mass-removal", "--plan", 2))["run"]:
            for part in range(plan["parts"]):
                self.table.run("index", "--run", plan["run"], "--part", part)
            self.table.commit("index", plan["run"])
        self.table.run("index", "--allow-mass-removal", *flags)

    def step(self):
        action = self.rng.choices(["change", "compact", "gc", "forget"], [12, 3, 3, len(self.forgotten) < 2])[0]
        if action == "change":
            self.change_lake()
        elif action == "forget":
            self.forgotten.add(key := self.rng.choice(KEYS))
            self.table.run("forget", key)
        else:
            self.table.run(action, *(["--grace", 0] if action == "gc" else []))

    def page(self, server, walk):
        """One more page. A walk that ends has given each row that stayed, once, and only rows that were there."""
        now = self.scan("k", walk["key"])
        walk["stayed"] &= set(now)
        status, page = server.ask("/lookup", key=walk["key"], limit=4, cursor=walk["cursor"])
        if status == 410 and walk["cursor"]:
            assert now != walk["last_scan"] or walk["files"] != self.versions()
            return False
        numbers = [row["n"] for row in page["rows"]]
        assert set(numbers) <= set(now) and not set(numbers) & walk["seen"]
        walk.update(cursor=page["next_cursor"], seen=walk["seen"] | set(numbers), last_scan=now, files=self.versions())
        assert walk["cursor"] or walk["stayed"] <= walk["seen"]
        return walk["cursor"]

    def versions(self):
        return [(path, path.stat().st_mtime_ns) for path in self.files()]

    def check(self, server):
        version = self.table.inspect()["version"]
        product.wait_until(lambda: server.get("/lookup", key=-1)["stats"]["index_version"] == version)
        key, tag = self.rng.choice(KEYS), self.rng.choice(TAGS)
        want = self.scan("k", key)
        assert [row["n"] for row in server.rows(key=key, columns="n", limit=7)] == want
        assert [row["n"] for row in server.rows(by="s", key=tag, order="desc")] == self.scan("s", tag)[::-1]
        for query, numbers in [({"key": key}, want), ({"by": "s", "key": tag}, self.scan("s", tag))]:
            totals = server.get("/aggregate", **query, metrics="count,sum(n)")["groups"]
            assert totals == [{"count": len(numbers), "sum(n)": sum(numbers) if numbers else None}]
        self.walks.append({"key": key, "cursor": None, "stayed": set(want), "seen": set()})
        self.walks = [walk for walk in self.walks if self.page(server, walk)]


@pytest.mark.parametrize("trial", [0, *(pytest.param(trial, marks=pytest.mark.slow) for trial in range(1, 6))])
def test_the_index_agrees_with_a_scan(table, seed, trial):
    model = Model(table, random.Random(f"{seed} {trial}"))
    model.write(table.lake / "d=0/first.parquet")
    table.run("index", "--key", "k", "--time", "t", "--sorted" if trial % 2 else "--secondary", "s")
    with product.Server(table.index, "--refresh", "10ms") as server:
        for _ in range(40):
            model.step()
            model.check(server)
    table.run("verify", "--deep")
