"""--memory holds for input that takes far more room unpacked, or that many threads read at once."""

import re
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from support.rewriting import LAYOUTS, events, start, write


def peak_mib(folder, *options):
    process = start(folder / "in", folder / "out", "--key", "user", *options)
    peak = 0
    while process.poll() is None:
        found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
        peak = int(found[1]) if found else peak
        time.sleep(0.005)
    assert not process.communicate()[1] and process.returncode == 0
    return peak / 1024


@pytest.mark.parametrize("layout", LAYOUTS)
def test_long_lists_of_small_numbers(tmp_path, seed, layout):
    rng = np.random.default_rng(seed)
    lists = pa.FixedSizeListArray.from_arrays(rng.integers(0, 9, 10_000_000, np.int8), 500)
    write(pa.table({"user": rng.integers(0, 999, len(lists)), "marks": lists}), tmp_path / "in" / "a.parquet")
    assert peak_mib(tmp_path, "--memory", "128M", "--layout", layout) < 128


def test_many_threads_and_large_row_groups(tmp_path, seed):
    rng = np.random.default_rng(seed)
    blobs = pa.array([rng.bytes(1000) for _ in range(50_000)])
    first = write(events(len(blobs), seed).append_column("blob", blobs), tmp_path / "in" / "0.parquet")
    for number in range(1, 5):
        first.with_stem(str(number)).hardlink_to(first)
    assert peak_mib(tmp_path, "--memory", "256M", "--threads", 8) < 256


def test_a_row_group_larger_than_the_memory(tmp_path, seed):
    rng, rows = np.random.default_rng(seed), 7000
    blobs = {f"blob{number}": pa.array([rng.bytes(1000) for _ in range(rows)]) for number in range(24)}
    table = pa.table({"user": rng.integers(0, 999, rows)} | blobs)
    write(table, tmp_path / "in" / "a.parquet", use_dictionary=False, data_page_size=100_000, write_batch_size=50)
    assert peak_mib(tmp_path, "--memory", "128M") < 140 < table.nbytes / 2**20
