"""A Delta table with deleted rows, a forgotten key and files of several schemas gives DuckDB's answers, on servers with
so little memory that lookups sift and aggregates take several rounds."""

import datetime as dt
import json
import math
import random
from decimal import Decimal

import duckdb
import pyarrow as pa
import pytest
from support import product
from support.formats import Delta

START, MINUTES = dt.datetime(2025, 3, 1, tzinfo=dt.UTC), 20_000
USERS = ["hot", "warm", "gone", *(f"u{n}" for n in range(20))]
REALS = [math.nan, -math.nan, -0.0, 0.0, 1.5, -2.25, math.inf]
TYPES = {
    "user": ("string", pa.string()),
    "ts": ("timestamp", pa.timestamp("us", "UTC")),
    "n": ("long", pa.int64()),
    "side": ("string", pa.string()),
    "rank": ("long", pa.int64()),
    "word": ("string", pa.string()),
    "late": ("long", pa.int64()),
    "ratio": ("double", pa.float64()),
    "price": ("decimal(12,3)", pa.decimal128(12, 3)),
    "big": ("decimal(38,2)", pa.decimal128(38, 2)),
}
OLD_TYPES = {"rank": pa.int32(), "ratio": pa.float32(), "price": pa.decimal128(9, 2)}
SHOWN = ["n", "word", "late", "rank", "price", "big", "part", "user"]
SERVERS = {
    "cached": ([], ["--memory", "4MiB"]),
    "covered": (["--cover", "ts,late,ratio", "--sum", "rank,price,big"], ["--memory", "4MiB", "--cache", "2MiB"]),
    "sharded": (["--cover", "word,price"], ["--memory", "8MiB", "--cache", 0, "--shard", "3/4", "--map-cache", 1]),
}


def random_rows(rng, first, count):
    def sometimes(value):
        return None if rng.random() < 0.03 else value

    start, span = rng.randrange(MINUTES // 2), rng.choice([3, MINUTES // 10, MINUTES // 2])
    return [
        {
            "user": rng.choices(USERS, [60, 15, 5] + [1] * 20)[0],
            "ts": sometimes(START + dt.timedelta(minutes=start + rng.randrange(span))),
            "n": n,
            "side": sometimes(rng.choice(["left", "right"])),
            "rank": sometimes(rng.randrange(12)),
            "word": sometimes(rng.choice(["", "a", f"w{rng.randrange(300)}"])),
            "late": sometimes(rng.randrange(500)),
            "ratio": sometimes(rng.choice(REALS)),
            "price": sometimes(Decimal(rng.randrange(-40, 40) * 25).scaleb(-2)),
            "big": sometimes(Decimal(rng.randrange(-20, 20) * 10 ** rng.choice([0, 24]))),
        }
        for n in range(first, first + count)
    ]


def write_table(root, rng):
    """Returns the rows that are left, with their places."""
    table, live = Delta(root, {name: kind for name, (kind, _) in TYPES.items()} | {"part": "long"}, ["part"]), []
    for part, count in enumerate(rng.sample([22_000, 14_000, 9000, 5000, 300, 1], 6)):
        rows, is_old = random_rows(rng, part * 10**5, count), part < 2
        if rng.random() < 0.6:
            rows.sort(key=lambda row: (row["user"], row["ts"] or START))
        types = {name: kind for name, (_, kind) in TYPES.items() if not (is_old and name == "late")}
        types |= OLD_TYPES if is_old else {}
        columns = {name: pa.array([row[name] for row in rows], kind) for name, kind in types.items()}
        file = table.file(f"{part}.parquet", {"part": str(part)}, **columns)
        dead = set(rng.sample(range(count), count // 20 * (part % 2)))
        table.commit({"add": file | ({"deletionVector": table.vector(sorted(dead))} if dead else {})})
        absent = {"late": None} if is_old else {}
        live += [row | absent | {"part": part, "place": at} for at, row in enumerate(rows) if at not in dead]
    return live


@pytest.fixture(scope="module")
def db(running_store, seed):
    rows = write_table(running_store.root / "uneven/lake", random.Random(seed))
    schema = {name: kind for name, (_, kind) in TYPES.items()} | {"part": pa.int64(), "place": pa.int64()}
    db = duckdb.connect(config={"autoinstall_known_extensions": False})
    db.register("live", pa.Table.from_pylist(rows, pa.schema(schema)))
    db.execute("CREATE TABLE t AS FROM live WHERE user != 'gone'")
    return db


@pytest.fixture(scope="module", params=SERVERS)
def server(request, db, running_store):
    root, (stored, options) = running_store.root / "uneven", SERVERS[request.param]
    keys = ["--key", "user", "--time", "ts", "--secondary", "side", "--sorted", "rank"]
    lake = root / "lake" if request.param == "covered" else "s3://uneven/lake"
    product.run("index", lake, root / request.param, *keys, *stored, env=running_store.env)
    product.run("forget", root / request.param, "gone", env=running_store.env)
    index = f"s3://uneven/{request.param}" if "--shard" in options else root / request.param
    with product.Server(index, *options, env=running_store.env) as running:
        yield running


def moment(rng):
    return (START + dt.timedelta(minutes=rng.randrange(MINUTES))).isoformat()


def random_condition(rng):
    sign = rng.choice(["=", "!=", "<", "<=", ">", ">="])
    return rng.choice(
        [
            f"late {sign} {rng.randrange(500)}",
            f"rank {sign} {rng.randrange(24) / 2}",
            f"word {sign} '{rng.choice(['', 'a', 'w17'])}'",
            f"word {rng.choice(['in', 'not in'])} ('w{rng.randrange(300)}', 'w{rng.randrange(300)}')",
            f"ratio {sign} '{rng.choice(['NaN', '0', '-0.0', '1.5'])}'",
            f"price {sign} {rng.randrange(-40, 40) / 4}",
            f"big {sign} {rng.randrange(-20, 20) * 10 ** rng.choice([0, 24])}",
            f"ts {sign} '{moment(rng)}'",
            f"part {sign} {rng.randrange(6)}",
            f"user {sign} '{rng.choice(USERS[:4])}'",
            f"{rng.choice([*TYPES])} is {rng.choice(['', 'not '])}null",
        ]
    )


def random_selection(rng, condition_count):
    """The same rows as parameters and as SQL conditions."""
    user, low = rng.choice(["hot", *USERS[:4]]), rng.randrange(12)
    params, conditions = rng.choice(
        [
            ({"key": user}, [f"user = '{user}'"]),
            ({"by": "side", "key": "left"}, ["side = 'left'"]),
            ({"by": "rank", "start": low, "end": low + 5}, [f"rank >= {low} AND rank < {low + 5}"]),
        ]
    )
    for name, sign, time in zip(["from", "to"], [">=", "<"], sorted([moment(rng), moment(rng)]), strict=True):
        if rng.random() < 0.25:
            params[name] = time
            conditions.append(f"ts {sign} '{time}'")
    params["where"] = [random_condition(rng) for _ in range(condition_count)]
    return params, " AND ".join(conditions + params["where"])


def plain(value):
    """The same for a value of DuckDB's and for its JSON."""
    value = float(value.text) if isinstance(value, product.Real) else value
    if isinstance(value, float):
        return {"nan": "NaN", "inf": "Infinity"}.get(str(value), value)
    return str(value) if isinstance(value, Decimal) else value


def as_lists(rows):
    return [[plain(value) for value in (row.values() if isinstance(row, dict) else row)] for row in rows]


def random_lookup(rng, db):
    params, conditions = random_selection(rng, rng.choice([0, 1, 1, 2, 3]))
    columns, order = ",".join(["n", *rng.sample(SHOWN[1:], rng.choice([0, 1, 3]))]), rng.choice(["asc", "desc"])
    by = "rank, " * (params.get("by") == "rank") + "ts NULLS FIRST, part, place"
    want = as_lists(db.sql(f"SELECT {columns} FROM t WHERE {conditions} ORDER BY {by}").fetchall())
    limit = max(1, len(want) // rng.choice([1, 2, 7]))
    return params | {"columns": columns, "order": order, "limit": limit}, want[:: 1 if order == "asc" else -1]


def test_pages_and_streams_join_up(server, db, seed):
    rng = random.Random(seed)
    for _ in range(40):
        params, want = random_lookup(rng, db)
        params |= {"limit": "all"} if rng.random() < 0.25 else {}
        assert as_lists(server.rows(**params)) == want, params


def test_a_batch_gives_each_lookup_its_first_rows(server, db, seed):
    rng = random.Random(seed + 1)
    for _ in range(10):
        requests, wants = zip(*(random_lookup(rng, db) for _ in range(2)), strict=True)
        pages = product.parse(server.send("POST", "/batch", json.dumps({"requests": requests}))[1])["results"]
        for request, want, page in zip(requests, wants, pages, strict=True):
            assert "rows" in page, page
            assert as_lists(page["rows"]) == want[: len(page["rows"]) if page["next_cursor"] else None], request


def test_groups_of_every_type_carry_over(server, db, seed):
    rng, labels = random.Random(seed), ["word", "ratio", "price", "big", "late", "rank", "part"]
    known = [f"{measure}({name})" for measure in ["min", "max", "count", "count_distinct"] for name in labels]
    for _ in range(50):
        params, conditions = random_selection(rng, rng.choice([0, 0, 1]))
        groups = rng.sample(labels, rng.choice([0, 1, 1])) + ["side"] * rng.randrange(2)
        metrics = ["count", *rng.sample(known, 2), rng.choice(["sum(rank)", "sum(price)", "sum(big)"])]
        figures = ["count(*)", *(metric.replace("count_distinct(", "count(DISTINCT ") for metric in metrics[1:])]
        want = db.sql(
            f"SELECT {', '.join(groups + figures)} FROM t WHERE {conditions} GROUP BY ALL HAVING count(*) > 0 "
            f"ORDER BY {', '.join(f'{name} NULLS FIRST' for name in groups) or 1}"
        ).fetchall()
        params |= {"metrics": ",".join(metrics), "group_by": ",".join(groups)}
        got = [group for group in server.get("/aggregate", **params)["groups"] if group["count"]]
        assert as_lists(got) == as_lists(want), params
