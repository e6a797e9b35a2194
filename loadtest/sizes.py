"""How large the lakes are, and how long each thing is measured for."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Sizes:
    users: int
    days: int
    many_buckets: int
    keys_a_file: int
    key_files: int
    hot_rows: int
    page_rows: int
    decade_days: int
    wide_users: int
    incremental_runs: int
    warm_up: int
    slow_lookups: int  # where a peer takes hundreds of milliseconds over each
    fast_lookups: int
    load_seconds: float
    cell_seconds: float  # for each figure of a matrix, unless one round takes longer
    redis_gets: int
    rounds: int
    starts_spark: bool


FULL = Sizes(
    users=100_000,
    days=90,
    many_buckets=1000,
    keys_a_file=1_000_000,
    key_files=100,
    hot_rows=10_000_000,
    page_rows=100_000,
    decade_days=3653,
    wide_users=2000,
    incremental_runs=1000,
    warm_up=10,
    slow_lookups=30,
    fast_lookups=200,
    load_seconds=10,
    cell_seconds=0.15,
    redis_gets=150_000,
    rounds=3,
    starts_spark=True,
)
QUICK = Sizes(
    users=1000,
    days=6,
    many_buckets=10,
    keys_a_file=2000,
    key_files=3,
    hot_rows=6000,
    page_rows=2000,
    decade_days=62,
    wide_users=20,
    incremental_runs=12,
    warm_up=1,
    slow_lookups=2,
    fast_lookups=4,
    load_seconds=0.15,
    cell_seconds=0,
    redis_gets=2000,
    rounds=1,
    starts_spark=False,
)
