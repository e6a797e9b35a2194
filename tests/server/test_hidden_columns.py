"""A signed token learns nothing from cursors or errors that it could not read."""

import base64
import time

import jwt
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import product, serving

SECRET = "s" * 64


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "lake/diagnosis=hidden/a.parquet"
    path.parent.mkdir(parents=True)
    pq.write_table(pa.table({"k": [1, 1, 1], "n": [1, 2, 3]}), path)
    return path


@pytest.fixture
def options(file, tmp_path):
    (tmp_path / "keys").write_text(SECRET)
    product.run("index", tmp_path / "lake", tmp_path / "t", "--key", "k")
    return [tmp_path / "t", "--signing-key", tmp_path / "keys", "--cache", 0]


def ask(server, claims, **params):
    token = jwt.encode({"table": "t", "key": 1, "exp": time.time() + 600} | claims, SECRET)
    return server.client(token=token).get("/lookup", params={"limit": 2} | params).json()


def test_cursors_show_no_partition_value(options):
    claims = {"columns": ["n"]}
    with serving.Running(*options) as server, serving.Running(*options) as replica:
        cursor = ask(server, claims)["next_cursor"]
        assert b"hidden" not in base64.urlsafe_b64decode(cursor + "==")
        assert ask(replica, claims, cursor=cursor)["rows"] == [{"n": 3}]
        changed = cursor[:20] + ("B" if cursor[20] == "A" else "A") + cursor[21:]
        assert ask(server, claims, cursor=changed)["error"]["code"] == "bad_request"


@pytest.mark.parametrize("claims", [{}, {"columns": ["n"]}])
def test_only_the_log_names_a_file_that_failed(options, file, claims):
    file.unlink()
    with serving.Running(*options) as server:
        failure = ask(server, claims)["error"]
        assert failure["code"] == "stale_index" and "a.parquet" not in failure["message"]
        product.wait_until(lambda: server.logged("diagnosis=_/a.parquet"))
        assert not server.logged("hidden/")
