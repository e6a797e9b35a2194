"""The table that a terminal gets."""

import os
import pty
import subprocess
import termios

import pytest
from support import product
from support.indexed import put

UUID = "123e4567-e89b-12d3-a456-426614174000"


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    folder = tmp_path_factory.mktemp("terminal")
    put(folder / "lake/a.parquet", k=[1, 1], id=[UUID, None], note=["界" * 40, "\x1b[2J"], n=[5, 1000])
    product.run("index", folder / "lake", folder / "index", "--key", "k")
    return folder / "index"


def on_terminal(width, *words):
    """The lines on a terminal of this width, and standard error."""
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, width))
    done = subprocess.run([product.BINARY, *words], stdout=terminal, stderr=subprocess.PIPE, text=True, check=True)
    os.close(terminal)
    with open(screen, encoding="utf-8") as shown:
        return [shown.readline().removesuffix("\n") for _ in range(3)], done.stderr


def test_long_values_are_cut_before_columns_are_left_out(index):
    lines, notes = on_terminal(82, "lookup", index, "1")
    assert lines == [
        f"k  {'id':36}  {'note':35}     n",
        f"1  {UUID}  {'界' * 17}…     5",
        f"1  {'':36}  " + r"\u001b[2J".ljust(35) + "  1000",
    ]
    assert notes.startswith("2 rows in ")


@pytest.mark.parametrize(
    "width, names, more",
    [(81, "k id note", "1 more column"), (39, "k id", "2 more columns"), (1, "k", "3 more columns")],
)
def test_columns_that_do_not_fit_are_counted(index, width, names, more):
    lines, notes = on_terminal(width, "lookup", index, "1")
    assert lines[0].split() == names.split()
    assert notes.startswith(f"No room for {more}: choose with --columns, or use --format ndjson\n")


def test_a_pipe_gets_every_column(index):
    lines = product.run("lookup", index, 1, "--format", "table").stdout.splitlines()
    assert lines[1] == f"1  {UUID}  {'界' * 29}…     5"
