"""Runs the placelab command as a user would, on graphs that the tests write."""

import json
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
BINARY = os.environ.get("PLACELAB_BINARY", ROOT / "build/release/bin/placelab")
CASES = ROOT / "tests/cases"


def run(*arguments, status=0):
    """What it prints, on standard error if the status is 2."""
    done = subprocess.run([BINARY, *map(str, arguments)], capture_output=True, timeout=120)
    assert done.returncode == status, done.stdout + done.stderr
    return (done.stderr if status == 2 else done.stdout).decode()


def run_json(*arguments, status=0):
    return json.loads(run(*arguments, "--json", status=status))


def case(name):
    return CASES / f"{name}.pbtxt"


def nodes(result):
    return {node["name"]: node for node in result["nodes"]}


def devices(result):
    return {name: node["device"].split("device:")[1] for name, node in nodes(result).items()}


@pytest.fixture
def write(tmp_path):
    def write_file(*parts, name="graph.pbtxt"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"".join(p if isinstance(p, bytes) else p.encode() for p in parts))
        return path

    return write_file
