"""--limit counts rows, wherever the engine's pages end."""

import json

from support import product
from support.indexed import put


def index_of(folder, **columns):
    put(folder / "lake/a.parquet", **columns)
    product.run("index", folder / "lake", folder / "index", "--key", "k")
    return folder / "index"


def test_a_limit_may_be_more_than_a_page(tmp_path):
    index = index_of(tmp_path, k=[1] * 100_010, n=list(range(100_010)))
    page = json.loads(product.run("lookup", index, 1, "--limit", 100_005, "--format", "json").stdout)
    assert [row["n"] for row in page["rows"]] == list(range(100_005))
    rest = product.run("lookup", index, 1, "--limit", 1, "--cursor", page["next_cursor"])
    assert rest.stdout == '{"k":1,"n":100005}\n'


def test_a_page_that_is_full_of_bytes_does_not_end_the_answer(tmp_path):
    index = index_of(tmp_path, k=[1] * 80, text=[f"{row:02}" * 500_000 for row in range(80)])
    done = product.run("lookup", index, 1, "--limit", 75, "--format", "table")
    shown = [int(line[3:5]) for line in done.stdout.splitlines() if line.startswith("1")]
    assert shown == list(range(75))
    assert done.stderr.startswith("75 rows in ") and "--cursor" in done.stderr
