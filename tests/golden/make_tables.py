"""Write a Delta table and an Iceberg table with deletes, each with its index, into a folder that make.py has made.

    PYTHONPATH=tests python tests/golden/make_tables.py tests/golden/format-N

Each index is of all but its table's last commit. Never remake them: they stand for the indexes that users have.
"""

from __future__ import annotations

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

from support import golden, product
from support.formats import Delta, Iceberg, Json
from support.store import Store

SETTINGS = "--key k --time n --cover n --sum n --secondary tag --buckets 1".split()
Update = Callable[..., None]


def six_rows(first: int) -> Json:
    numbers = range(first, first + 6)
    return {"k": [n % 2 for n in numbers], "n": numbers, "tag": [f"t{n % 3}" for n in numbers]}


def make_delta(root: Path, update: Update) -> None:
    """Renamed columns, a timestamp partition without an offset, and vectors in a file and in the log."""
    table = Delta(root, {"k": "long", "n": "long", "tag": "string", "at": "timestamp"}, ["at"])
    noon = {"at": "2026-07-01 12:00:00"}
    a, b, c, gone, d = (table.file(f"{first}.parquet", noon, **six_rows(first)) for first in range(0, 50, 10))
    table.commit(*({"add": file} for file in (a, b, c, gone)))
    update("--writer-zone", "Europe/Oslo")

    columns = {
        "k": ("long", 1, "k"),
        "n": ("long", 2, "n"),
        "label": ("string", 3, "tag"),
        "at": ("timestamp", 4, "at"),
    }
    table.commit(table.metadata(columns, ["at"], "name"), {"remove": gone})
    table.commit({"remove": a}, {"add": a | {"deletionVector": table.vector([1, 2])}})
    table.commit({"remove": b}, {"add": b | {"deletionVector": table.vector([0], "i")}})
    update()
    table.commit({"remove": c}, {"add": c | {"deletionVector": table.vector([5], "i")}}, {"add": d})


def make_iceberg(root: Path, update: Update) -> None:
    """Renamed columns, identity partitions, position deletes, a vector, and equality deletes of both scopes."""
    table = Iceberg(root, {"k": "long", "n": "long", "tag": "string", "p": "long"}, golden.LAKE, p="long")
    a, b, c, d = (table.file(f"{10 * p}.parquet", {"p": p}, **six_rows(10 * p)) for p in range(4))
    table.commit(a, b, c)
    update()

    table.fields[2]["name"] = "label"
    table.commit(table.positions("positions.parquet", (a, 1), (a, 2)), table.vector("vector.puffin", b, [0]))
    table.commit(table.equality("partition.parquet", {"p": 2}, n=[3, 23]), table.equality("table.parquet", n=[4, 14]))
    update()
    table.commit(table.equality("later.parquet", {"p": 2}, n=[25]), d)


def make_table(folder: Path, make: Callable[[Path, Update], None], store: Store) -> None:
    def update(*flags: str) -> None:
        golden.serve_lake(folder / "table", store)
        settings = [] if (folder / "index").exists() else SETTINGS
        product.run("index", golden.LAKE, folder / "index", *settings, "--no-compact", *flags, env=store.env)

    make(folder / "table", update)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    with tempfile.TemporaryDirectory() as scratch, Store(Path(scratch)) as store:
        make_table(folder / "delta", make_delta, store)
        make_table(folder / "iceberg", make_iceberg, store)


if __name__ == "__main__":
    main()
