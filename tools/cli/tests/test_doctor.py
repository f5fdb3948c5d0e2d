"""doctor, on the stand-in installation of tools/diagnose/doctor/stand_in."""

import json
import os
import shutil
import socket
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from conftest import BINARY, run
from messages import BY_CAUSE

STAND_IN = Path(BINARY).parents[1] / "stand_in"


def doctor(*flags, home=STAND_IN, cwd=None, **variables):
    """A short name is that of a stand-in's variable."""
    env = {"PYTHONPATH": home / "site", "LD_LIBRARY_PATH": home / "driver", "PATH": os.defpath}
    env |= {
        name if name.isupper() else f"STAND_IN_{name.upper()}": value
        for name, value in variables.items()
    }
    command = [BINARY, "doctor", "--json", "--python", sys.executable, *flags]
    done = subprocess.run(
        command, env={k: str(v) for k, v in env.items()}, cwd=cwd, capture_output=True
    )
    found = json.loads(done.stdout)
    assert done.returncode == (found["cause"] not in ("none", "unknown"))
    return found


def codes(found):
    return [finding["code"] for finding in found["findings"]]


@pytest.fixture
def home(tmp_path):
    return shutil.copytree(STAND_IN, tmp_path / "it's here")


def test_a_sound_installation_has_no_finding():
    found = doctor(gpus=1)
    assert (found["cause"], codes(found)) == ("none", [])


def test_no_gpu_and_no_reason_is_unknown():
    assert doctor()["cause"] == "unknown"


@pytest.mark.parametrize(
    ("cause", "variables"),
    [
        ("cpu_only_build", {"cpu_only": 1}),
        ("no_driver", {"init": 34}),
        ("no_driver", {"init": 999}),
        ("no_driver", {"init": -1}),
        ("no_driver", {"cards": ""}),
        ("driver_mismatch", {"init": 803}),
        ("driver_too_old", {"cuda": 11080}),
        ("gpu_hidden", {"CUDA_VISIBLE_DEVICES": ""}),
        ("gpu_hidden", {"CUDA_VISIBLE_DEVICES": 1}),
        ("cudnn_mismatch", {"cudnn": 90100}),
        ("cudnn_mismatch", {"cudnn": 8907}),
        ("compute_capability", {"cards": "52/16"}),
        ("compute_capability", {"cards": "61/20", "cudnn": 91100}),
        ("few_multiprocessors", {"cards": "75/40 61/6", "gpus": 1}),
        ("memory_taken", {"free": 100}),
    ],
)
def test_each_fault_is_named_alone(cause, variables):
    found = doctor(**variables)
    assert (found["cause"], codes(found)) == (cause, [cause])


@pytest.mark.parametrize(
    "variables",
    [
        {"cuda": 12000},
        {"cards": "61/6"},
        {"cards": "75/40 61/6", "TF_MIN_GPU_MULTIPROCESSOR_COUNT": 4},
    ],
)
def test_what_only_looks_wrong_is_no_fault(variables):
    assert codes(doctor(gpus=1, **variables)) == []


def test_a_new_card_is_a_warning_until_the_trial_fails():
    found = doctor(cards="120/170", gpus=1)
    assert (found["cause"], codes(found)) == ("none", ["compute_capability"])
    failing = f"raise SystemExit({BY_CAUSE['compute_capability']!r})"
    assert doctor(cards="120/170", gpus=1, conv=failing)["cause"] == "compute_capability"


def test_every_fault_is_listed_in_order(home):
    (home / "driver/libcuda.so.1").write_text("cut short")
    (home / "site/nvidia/all/lib/libcufft.so.77").unlink()
    found = doctor(home=home, cudnn=90100, CUDA_VISIBLE_DEVICES=-1)
    assert codes(found)[0] in ("no_driver", "container_no_gpu")
    assert codes(found)[1:] == ["gpu_hidden", "missing_library", "cudnn_mismatch"]
    assert found["facts"]["library"] == "libcufft.so.77"


def test_the_library_path_comes_before_pips_copy(home):
    shutil.copy(home / "site/nvidia/all/lib/libcudnn.so.77", home / "driver")
    finding = doctor(home=home, cudnn=90100)["findings"][0]
    assert "driver/libcudnn.so.77" in finding["evidence"][0]
    assert "driver off LD_LIBRARY_PATH" in finding["fix"]


@pytest.mark.parametrize("folder", ["jdoe", "jdoe's work", "runs-jdoe/jdoe", socket.gethostname()])
def test_a_command_runs_as_it_is_printed_and_names_no_one(tmp_path, folder):
    place = tmp_path / folder / "env"
    venv.create(place, symlinks=True)
    environment = {**os.environ, "USER": "jdoe"}
    command = [BINARY, "doctor", "--json", "--python", place]
    printed = subprocess.run(command, env=environment, capture_output=True, text=True).stdout
    assert "jdoe" not in printed and f"/{socket.gethostname()}/" not in printed
    [fix] = next(f for f in json.loads(printed)["findings"] if f["code"] == "not_installed")[
        "commands"
    ]
    script = fix.split(" -m pip")[0] + " -c 'import sys; print(sys.prefix)'"
    assert subprocess.check_output(["sh", "-c", script], env=environment, text=True).strip() == str(
        place
    )


def test_the_command_for_copies_that_tensorflow_misses_mends_it(home):
    (home / "site/nvidia/all").rename(home / "site/nvidia/elsewhere")
    (command,) = doctor(home=home)["findings"][0]["commands"]
    script = f'{command}; printf %s "$LD_LIBRARY_PATH"'
    path = subprocess.check_output(
        ["sh", "-c", script], env={**os.environ, "LD_LIBRARY_PATH": home / "driver"}
    )
    assert codes(doctor(home=home, gpus=1, LD_LIBRARY_PATH=path.decode())) == []


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("os.abort()", "crashed (Aborted)"),
        ("os._exit(0)", "ended early"),
        ("import numpy_core", "No module named 'numpy_core'"),
        ("while True: print('.' * 9999)", "did not end within 3 seconds"),
    ],
)
def test_a_crash_or_a_hang_is_a_finding(code, words):
    found = doctor("--timeout", "3", **{"import": code})
    assert found["cause"] == "import_fails"
    assert words in json.dumps(found["findings"][0])


def test_what_the_trial_prints_is_diagnosed():
    found = doctor(gpus=1, conv=f"raise SystemExit({BY_CAUSE['cuda_compiler_missing']!r})")
    assert codes(found) == ["cuda_compiler_missing", "trial_fails"]


def test_no_tensorflow_is_a_finding_even_beside_a_file_of_that_name(tmp_path):
    (tmp_path / "tensorflow.py").write_text("")
    assert doctor(cwd=tmp_path, PYTHONPATH="")["cause"] == "not_installed"


def test_nothing_private_is_printed_and_nothing_is_written(tmp_path):
    home = shutil.copytree(STAND_IN, tmp_path / "jane.roe")
    before = sorted(home.rglob("*"))
    leak = "raise ImportError(os.uname()[1] + os.path.expandvars(' $HF_TOKEN $USER $HOME'))"
    found = doctor(
        home=home, HOME=home, USER="jane.roe", HF_TOKEN="hf_abc123xyz", **{"import": leak}
    )
    assert found["findings"][0]["evidence"] == ["ImportError: HOST SECRET USER ~"]
    assert "jane" not in json.dumps(found)
    assert f" {socket.gethostname()} " not in json.dumps(found)
    assert sorted(home.rglob("*")) == before


def test_a_wrong_python_is_bad_input(tmp_path):
    assert "No such file" in run("doctor", "--python", tmp_path, status=2)
    assert "does not run as Python" in run("doctor", "--python", "true", status=2)
