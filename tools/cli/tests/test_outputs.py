"""What is written harms nothing, stands alone, and is whole or absent."""

import signal
import subprocess
import time

import pytest
from conftest import BINARY, run, run_json
from graphs import meta_graph, placeholder, saved_model

ON_PS = placeholder("x", 4, device="/job:ps")


@pytest.fixture
def checkpoint(write, tmp_path):
    for step in (100, 200):
        write(meta_graph(ON_PS), name=f"run/model-{step}.meta")
        write(b"\0index", name=f"run/model-{step}.index")
        write(b"\0weights" * (step == 200), name=f"run/model-{step}.data-00000-of-00001")
    write(ON_PS, name="run/graph.pbtxt")
    write("print('mine')", name="run/train.py")
    write(
        f'model_checkpoint_path: "{tmp_path}/run/model-200"\n',
        'all_model_checkpoint_paths: "C:\\\\old\\\\model-100"\n',
        f'all_model_checkpoint_paths: "{tmp_path}/run/model-200"\n',
        name="run/checkpoint",
    )
    return tmp_path / "run"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("flags", [["fix", "-o"], ["optimize", "-o"], ["explain", "--html"]])
def test_no_file_of_the_model_or_of_another_kind_is_replaced(checkpoint, tmp_path, flags):
    (tmp_path / "hard.html").hardlink_to(checkpoint / "model-200.index")
    before = contents(tmp_path)
    for path in before:
        assert "overwrit" in run(flags[0], checkpoint / "model-200", flags[1], path, status=2)
    assert contents(tmp_path) == before


def test_an_asset_is_not_replaced_by_a_page(write):
    model = write(saved_model(meta_graph(ON_PS)), name="m/saved_model.pbtxt")
    asset = write("<p>", name="m/assets/card.html")
    assert "file of the model" in run("explain", model, "--html", asset, status=2)


def test_calibrate_does_not_replace_a_script(write):
    assert "no machine profile" in run("calibrate", "-o", write("print()"), status=2)


def test_a_file_of_the_same_kind_is_replaced_and_keeps_its_mode(write):
    old, page = write(placeholder("old"), name="old"), write("<!doctype html>", name="page")
    old.chmod(0o600)
    page.chmod(0o640)
    run("fix", write(ON_PS), "-o", old, "--html", page)
    assert old.read_text().split() == placeholder("x", 4).split()
    assert [path.stat().st_mode & 0o777 for path in (old, page)] == [0o600, 0o640]


def test_a_checkpoint_folder_stands_alone_with_every_graph_mended(checkpoint, tmp_path):
    out = tmp_path / "out"
    assert len(run_json("fix", checkpoint, "-o", out)["other_graphs"]) == 2
    assert (out / "checkpoint").read_text().split('"')[1::2] == [
        *("model-200", "model-100", "model-200")
    ]
    for name in ("graph.pbtxt", "model-100.meta", "model-200.meta"):
        assert run_json("explain", out / name)["placed"]
    assert (out / "model-200.data-00000-of-00001").read_bytes() == b"\0weights"


@pytest.mark.parametrize(("graph", "kept"), [(ON_PS, False), (placeholder("x"), True)])
def test_a_fingerprint_stays_only_with_its_own_graph(write, tmp_path, graph, kept):
    write(saved_model(meta_graph(graph)), name="m/saved_model.pbtxt")
    write(b"\x08\x01\x10\x02", name="m/fingerprint.pb")
    run("fix", tmp_path / "m", "-o", tmp_path / "out")
    assert (tmp_path / "out/fingerprint.pb").exists() == kept


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_nothing_behind(write, tmp_path, number):
    write(saved_model(meta_graph(ON_PS)), name="m/saved_model.pbtxt")
    with write(b"", name="m/variables/variables.data").open("wb") as weights:
        weights.truncate(4 << 30)
    process = subprocess.Popen(
        [BINARY, "fix", tmp_path / "m", "-o", tmp_path / "out"],
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    )
    while process.poll() is None and not list(tmp_path.glob("*.partial")):
        time.sleep(0.001)
    process.send_signal(number)
    assert process.wait() == -number
    assert [path.name for path in tmp_path.iterdir()] == ["m"]
