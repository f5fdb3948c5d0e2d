"""Runs every example in the README and the docs, against an installed copy.

A `console` block's commands must print what the block shows, where "..." stands for any lines.
A `text` block is what the `python` block before it prints, when that is saved as train.py.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]


PAGES = [page.read_text() for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))]


def examples(language):
    return [
        code
        for page in PAGES
        for code in re.findall(rf"^```{language}\n(.*?)^```", page, re.M | re.S)
    ]


PRINTED = dict(
    re.findall(r"^```python\n([^`]*)```\n\n```text\n(.*?)^```", "".join(PAGES), re.M | re.S)
)


def run(*command, **more):
    done = subprocess.run(command, capture_output=True, text=True, **more)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    run("cmake", "--install", os.environ["PLACELAB_BUILD"], "--prefix", folder)
    return folder


def test_no_example_is_in_a_language_that_is_not_run():
    assert len(examples(r"\w+")) == len(PRINTED) + sum(
        len(examples(name)) for name in ("console", "python", "cpp", "cmake")
    )


@pytest.mark.parametrize("session", examples("console"), ids=lambda code: code.splitlines()[0])
def test_console(session, prefix, tmp_path):
    (tmp_path / "tests").symlink_to(ROOT / "tests")
    environment = os.environ | {"PATH": f"{prefix / 'bin'}:{os.environ['PATH']}"}
    for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", session, re.M):
        done = subprocess.run(
            command, shell=True, capture_output=True, text=True, cwd=tmp_path, env=environment
        )
        pattern = re.escape(shown).replace(re.escape("...\n"), r"(?:.*\n)*")
        assert re.fullmatch(pattern, done.stdout + done.stderr), done.stdout + done.stderr


@pytest.mark.parametrize("code", examples("python"), ids=range(len(examples("python"))))
def test_python(code, tmp_path):
    if "tensorflow" in code or "keras" in code:
        pytest.importorskip("tensorflow")
    (tmp_path / "train.py").write_text(code)
    printed = run(sys.executable, "train.py", cwd=tmp_path)
    if code in PRINTED:  # The page wraps its lines.
        assert printed.split() == PRINTED[code].split()


def test_cpp(prefix, tmp_path):
    """The one whole program is built by the docs' own CMake file, with the fragments run first."""
    [program] = [code for code in examples("cpp") if "int main" in code]
    fragments = "".join(f"{{\n{code}}}\n" for code in examples("cpp") if code != program)
    [project] = examples("cmake")
    (tmp_path / "main.cc").write_text(
        program
        + f"const bool ran = [] {{\nusing namespace placelab;\n{fragments}return true;\n}}();\n"
    )
    (tmp_path / "CMakeLists.txt").write_text(project)
    run("cmake", "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path / "build")
    assert run(tmp_path / "build/example").splitlines() == re.findall(r"^  // (.*)", program, re.M)
