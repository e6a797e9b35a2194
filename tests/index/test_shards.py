"""Four shards of one index: each maps a quarter, and any of them answers anything."""

import contextlib
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from support import product
from support.replicas import RemoteTable, mapped_share, store_reads, walk
from support.store import free_port
from support.tools import program

SHARDS, TOKEN = 4, "a-token-between-shards"

# A request that the killed shard drops is tried once more, elsewhere. Clients retry nothing, and no error status is.
HAPROXY = """
global
    maxconn 100
    nbthread 1
defaults
    mode http
    retries 1
    retry-on conn-failure empty-response
    option redispatch 1
    timeout connect 5s
    timeout client 60s
    timeout server 60s
listen lakepoint
    bind 127.0.0.1:{port}
    balance roundrobin
    option httpchk GET /readyz
    timeout check 10s
    default-server check inter 100ms rise 1 fall 1
"""


@pytest.fixture(scope="module")
def table(running_store, seed):
    return RemoteTable(running_store, "sharded", seed)


class Cluster(contextlib.ExitStack):
    def __init__(self, table, mirror):
        super().__init__()
        self.table, self.mirror = table, mirror
        ports = set()
        while len(ports) < SHARDS + 1:
            ports.add(free_port())
        self.front_port, *rest = ports
        self.addresses = [f"127.0.0.1:{port}" for port in rest]
        self.shards = {}

    def start(self, number, token=TOKEN):
        flags = ["--shard", f"{number}/{SHARDS}", "--peers", ",".join(self.addresses), "--cache", 0]
        env = {"LAKEPOINT_LISTEN": self.addresses[number], "LAKEPOINT_PEER_TOKEN": token}
        self.shards[number] = self.table.serve(self.mirror, *flags, env=env).__enter__()
        product.wait_until(lambda: mapped_share(self.shards[number]) > 0.2)
        return self.shards[number]

    def kill(self, number):
        shard = self.shards.pop(number)
        shard.process.kill()
        shard.process.wait()
        shard.http.close()

    def stop(self, number):
        self.shards.pop(number).__exit__(None)

    def balance(self, folder):
        lines = [f"    server shard{number} {address}\n" for number, address in enumerate(self.addresses)]
        (folder / "haproxy.cfg").write_text(HAPROXY.format(port=self.front_port) + "".join(lines))
        proxy = subprocess.Popen([program("haproxy"), "-q", "-db", "-f", folder / "haproxy.cfg"])
        self.callback(proxy.wait)
        self.callback(proxy.kill)
        return f"http://127.0.0.1:{self.front_port}"


@pytest.fixture
def cluster(table, store, tmp_path):
    with Cluster(table, tmp_path) as running:
        running.callback(lambda: [running.stop(number) for number in list(running.shards)])
        for number in range(SHARDS):
            running.start(number)
        yield running


def test_each_maps_a_quarter_and_asks_its_peers_for_the_rest(table, cluster):
    shards = list(cluster.shards.values())
    product.wait_until(lambda: sum(map(mapped_share, shards)) > 0.98)
    for shard in shards:
        table.check(shard)
        assert 0.22 < mapped_share(shard) < 0.28
        assert shard.metric("lakepoint_index_peer_reads_total") > 0
        assert shard.metric("lakepoint_index_peer_failures_total") == store_reads(shard) == 0
    mirrored = sum(path.stat().st_size for path in cluster.mirror.rglob("*") if path.is_file())
    assert mirrored < 1.05 * shards[0].metric("lakepoint_index_bytes")


def test_a_key_of_another_shard_is_fetched_once(table, cluster):
    shard, keys = cluster.shards[0], table.some_keys(30)

    def fetches_so_far():
        assert [walk(shard, key=key) for key in keys] == [table.rows_of[key] for key in keys]
        return shard.metric("lakepoint_index_peer_reads_total") + store_reads(shard)

    assert 0 < fetches_so_far() == fetches_so_far()


def test_every_kind_of_query_works_from_any_shard(table, cluster):
    shards = list(cluster.shards.values())
    for group in range(4):
        assert walk(*shards, by="g", key=group, limit=7) == [row for row in table.rows if row["g"] == group]
    # It crosses from one shard's sorted keys into the next's.
    in_range = sorted((row for row in table.rows if 235_000 <= row["s"] < 265_000), key=lambda row: row["s"])
    assert walk(*shards, by="s", start=235_000, end=265_000, limit=200) == in_range
    assert walk(*shards, by="s", start=235_000, end=265_000, limit=200, order="desc") == in_range[::-1]
    for shard in shards:
        keys = table.some_keys(50)
        requests = [{"key": key} for key in [*keys, "nobody"]] + [{"key": keys[0], "metrics": "sum(t)"}]
        *pages, total = shard.http.post("/batch", json={"requests": requests}).json()["results"]
        assert [page["rows"] for page in pages] == [table.rows_of[key] for key in keys] + [[]]
        assert total["groups"] == [{"sum(t)": sum(row["t"] for row in table.rows_of[keys[0]])}]


def answer(client, key):
    """The rows, or None where the request failed."""
    try:
        reply = client.get("/lookup", params={"key": key})
    except httpx.TransportError:
        return None
    return reply.json()["rows"] if reply.status_code == 200 else None


def test_one_is_killed_and_restarted_under_load(table, cluster, tmp_path):
    url, done, answered = cluster.balance(tmp_path), threading.Event(), []

    def load(keys):
        with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
            product.wait_until(lambda: answer(client, "nobody") == [])
            for key in keys:
                if done.is_set():
                    return
                assert answer(client, key) == table.rows_of[key]
                answered.append(key)

    def run_on():
        goal = len(answered) + 300
        product.wait_until(lambda: len(answered) > goal or any(client.done() for client in clients), 60)

    with ThreadPoolExecutor(4) as pool:
        clients = [pool.submit(load, table.some_keys(10_000) * 5) for _ in range(4)]
        try:
            run_on()
            cluster.kill(2)
            run_on()
            assert all(store_reads(shard) > 0 for shard in cluster.shards.values())
            restarted = cluster.start(2)
            product.wait_until(lambda: restarted.metric("lakepoint_index_peer_reads_total") > 0)
            product.wait_until(lambda: restarted.metric("lakepoint_requests_total", route="peer") > 0)
            run_on()
        finally:
            done.set()
            for client in clients:
                client.result()


def test_a_peer_that_hangs_is_passed_over(table, cluster):
    cluster.shards[1].process.send_signal(signal.SIGSTOP)
    try:
        table.check(cluster.shards[0])
    finally:
        cluster.shards[1].process.send_signal(signal.SIGCONT)
    assert cluster.shards[0].log_text().count("reading from the store") == 1


def test_a_wrong_peer_token_is_reported_and_costs_no_answer(table, cluster):
    cluster.stop(0)
    stranger = cluster.start(0, token="another-token-altogether")
    table.check(stranger)
    assert store_reads(stranger) > 0 and stranger.logged("401")


def test_peers_are_given_only_mapped_index_bytes(table, cluster):
    def get(path, token=TOKEN, span="0-4095"):
        client = cluster.shards[0].client(token=token)
        return client.get(f"/peer/{path.relative_to(table.index)}", headers={"range": f"bytes={span}"})

    keys = max(table.index.glob("_blobs/*.keys"), key=lambda path: path.stat().st_size)
    size = keys.stat().st_size
    assert (get(keys).status_code, get(keys).content) == (206, keys.read_bytes()[:4096])
    assert get(keys, token=None).status_code == get(keys, token="wrong").status_code == 401
    for span in [f"{size - 10}-{size - 1}", f"0-{size}"]:
        assert get(keys, span=span).status_code == 404
    for other in [*table.index.glob("_blobs/*.table"), *table.index.glob("_manifests/*")]:
        assert get(other, span="0-7").status_code == 404


@pytest.mark.parametrize(("shard", "share"), [("0/1", 1), ("2/3", 1 / 3), ("6/7", 1 / 7), ("999/1000", 0)])
def test_any_number_of_shards_needs_no_rebuild_and_no_peers(table, tmp_path, shard, share):
    with table.serve(tmp_path, "--shard", shard) as server:
        table.check(server)
        product.wait_until(lambda: mapped_share(server) == pytest.approx(share, abs=0.04))
