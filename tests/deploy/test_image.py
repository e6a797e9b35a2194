"""The steps of the Dockerfile that need no Docker."""

import re
import shutil
import subprocess

from support import product
from support.deployed import BARE_ENV, DEPLOY, image_env, output


def test_the_build_context_is_enough_to_configure_and_package(tmp_path):
    rules = re.findall(r"^[^#\n].*", (DEPLOY / "Dockerfile.dockerignore").read_text(), re.MULTILINE)
    assert rules[0] == "*"
    for name in (rule.removeprefix("!") for rule in rules[1:]):
        copy = shutil.copytree if (product.ROOT / name).is_dir() else shutil.copy
        copy(product.ROOT / name, tmp_path / name)
    output("meson", "setup", "build", cwd=tmp_path)
    assert output("packaging/build", "--binary", product.BINARY, "deb", cwd=tmp_path).endswith(".deb\n")


def test_the_default_command_does_not_serve_without_tokens(lake, tmp_path):
    product.run("index", lake, tmp_path / "plays", "--key", "user")
    env = BARE_ENV | image_env() | {"LAKEPOINT_INDEXES": str(tmp_path / "plays"), "LAKEPOINT_MIRROR": str(tmp_path)}
    done = subprocess.run(["lakepoint", "serve"], env=env, capture_output=True, text=True, timeout=30)
    assert done.returncode == 2 and "--tokens" in done.stderr
