"""The golden files of tests/golden/, which hold later releases to what earlier ones wrote."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from support.store import Store

LAKE = "s3://golden/lake"
# Two forgotten keys: one that a compaction has removed since, and one whose rows are only hidden.
PURGED, HIDDEN = FORGOTTEN = ("gone", 1), ("user-07", 1)
# The store's ETags, which the index records, are made of a file's size and its modification time.
MODIFIED = 1_780_000_000


def serve_lake(folder: Path, store: Store) -> Path:
    """Makes LAKE a copy of the folder, and gives the copy's path."""
    served = store.root / LAKE.removeprefix("s3://")
    shutil.rmtree(served, ignore_errors=True)
    shutil.copytree(folder, served)
    for path in served.rglob("*.parquet"):
        os.utime(path, (MODIFIED, MODIFIED))
    return served
