"""The lakes on which every command and every endpoint is timed."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from loadtest import lakes
from loadtest.bench import Bench


@dataclass
class Subject:
    name: str
    lake: Path
    # Files in one folder, for work that would take minutes on the whole of a large lake.
    excerpt: Path
    # The name of the subject that has a tenth of this one's rows, and the same first file.
    tenth: str | None = None


def in_one_folder(bench: Bench, files: list[Path]) -> Path:
    folder = bench.scratch()
    for number, path in enumerate(files):
        lakes.link(path, folder / f"part-{number:05}.parquet")
    return folder


def many_keys(bench: Bench) -> list[Subject]:
    small, usual, wide, tenfold = bench.lakes.small(), bench.lakes.plays(), bench.lakes.wide(), bench.scratch()
    for copy in range(10):
        lakes.link_all(usual, tenfold / f"copy={copy}")
    files = lakes.files(usual)
    tenth = len(files) // 10
    return [
        Subject("Small", small, in_one_folder(bench, lakes.files(small))),
        Subject("Usual", usual, in_one_folder(bench, files[:tenth])),
        Subject("Usual ×10", tenfold, in_one_folder(bench, files[: 10 * tenth]), tenth="Usual"),
        Subject("Wide", wide, wide),
    ]


def one_key(bench: Bench) -> list[Subject]:
    whole = bench.lakes.hot_key()
    first = in_one_folder(bench, lakes.files(whole)[:1])
    return [Subject("One key", first, first), Subject("One key ×10", whole, whole, tenth="One key")]
