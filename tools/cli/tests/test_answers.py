"""The verdict and its findings, on one screen; and the guards for a CI."""

import contextlib
import fcntl
import json
import os
import pty
import re
import struct
import subprocess
import termios

import pytest
from conftest import BINARY, CASES, ROOT, case, run, run_json
from graphs import FLOAT, INT32, INT64, Raw, node, placeholder, shape

T4 = ("--machine", "t4")
DOUBLE = Raw("type: DT_DOUBLE")


def codes(path, *flags, status=0):
    result = run_json("explain", path, *flags, status=status)
    return [finding["code"] for finding in result["findings"]]


def three_ops(middle, size=4096, **more):
    return (
        placeholder("x", size, size)
        + node("first/exp", "Exp", "x", T=FLOAT)
        + node("middle/op", middle, "first/exp", T=FLOAT, **more)
        + node("last/exp", "Exp", "middle/op", T=FLOAT)
    )


def integers(dtype):
    return (
        placeholder("x", 2048, 2048)
        + node("to_int", "Cast", "x", SrcT=FLOAT, DstT=dtype)
        + node("twice", "AddV2", "to_int", "to_int", T=dtype)
        + node("y", "Cast", "twice", SrcT=dtype, DstT=FLOAT)
    )


def product(dtype, size=4096):
    return placeholder("x", size, size, dtype=dtype) + node("y", "MatMul", "x", "x", T=dtype)


HEALTHY = three_ops("Sqrt")
ON_CPU = three_ops("Sqrt", device="/CPU:0")
CURES = {
    "off_gpu": (ON_CPU, HEALTHY),
    "host_int32": (integers(INT32), integers(INT64)),
    "float64": (product(DOUBLE), product(FLOAT)),
    "no_mixed_precision": (product(FLOAT), product(Raw("type: DT_HALF"))),
    "small_step": (three_ops("Sqrt", 8), HEALTHY),
    "out_of_memory": (three_ops("Sqrt", 70_000), HEALTHY),
    "unknown_cost": (three_ops("Sqrt", -1), HEALTHY),
}


@pytest.mark.parametrize("code", CURES)
def test_a_finding_comes_first_and_goes_with_its_fix(write, code):
    faulty, cured = CURES[code]
    assert codes(write(faulty), *T4, status=int(code == "out_of_memory"))[0] == code
    assert code not in codes(write(cured), *T4)


def test_a_healthy_model_gets_three_lines(write):
    for flags in (), T4:
        lines = run("explain", write(HEALTHY), *flags).splitlines()
        assert (len(lines), lines[0]) == (3, "All of the step runs on the GPU.")


def test_a_finding_has_its_scope_cause_cost_and_fix(write):
    result = run_json("explain", write(ON_CPU), *T4)
    [finding] = result["findings"]
    assert (finding["layers"], finding["nodes"]) == (["middle"], ["middle/op"])
    assert "between GPU ops" in finding["title"] and "tf.device" in finding["fix"]
    # Two copies of 64 MiB, over a link of about 10 GB/s.
    assert 2 * 2**26 / 12e3 < finding["cost_us"] < result["step"]["time_us"]
    assert result["warnings"] == []


def test_a_type_with_a_gpu_kernel_is_offered(write):
    path = write(
        placeholder("x", 512, 512, dtype=INT64), node("y", "BatchMatMul", "x", "x", T=INT64)
    )
    assert "Use float32 there in place of int64" in run("explain", path)


def test_the_largest_batch_is_the_last_that_fits(write):
    path = write(placeholder("x", -1, 10**7), node("y", "Sqrt", "x", T=FLOAT))
    batch = int(
        re.search(r"at most (\d+)", run("explain", path, *T4, "--batch", 1000, status=1))[1]
    )
    fits = [
        run_json("explain", path, *T4, "--batch", n)["step"]["fits"] for n in (batch, batch + 1)
    ]
    assert fits == [True, False]


@pytest.mark.parametrize(
    ("share", "status", "severity"),
    [
        (0.9, 0, None),
        (0.97, 0, "warning"),
        (1.03, 0, "warning"),
        (1.07, 1, "error"),
        (19, 1, "error"),
    ],
)
def test_running_out_of_memory_is_an_error_and_being_near_the_limit_is_tight(
    write, share, status, severity
):
    floats = int(share * 13_949 * 2**20 / 4)
    path = write(
        node("table", "VarHandleOp", dtype=FLOAT, shape=shape(floats)),
        placeholder("x", 8),
        node("y", "Sqrt", "x", T=FLOAT),
    )
    result = run_json("explain", path, *T4, status=status)
    found = [each["severity"] for each in result["findings"] if each["code"] == "out_of_memory"]
    assert found == [severity] * bool(severity) and result["runs"] == (status == 0)
    assert result["step"]["tight"] == (severity == "warning")
    cards = run_json("fit", path, *T4, status=status)
    assert cards["runs"] == (status == 0)
    assert (cards["cards"][0]["time_us"] is None) == (status == 1)
    assert run_json("fit", path, *T4, "h200", status=int(share > 10))


def test_a_host_whose_memory_is_assumed_is_not_certain_to_run_out(write):
    path = write(placeholder("x", 2**18, 2**18), node("y", "Sqrt", "x", T=FLOAT))
    [finding] = run_json("explain", path, *T4, "--gpus", 0)["findings"]
    assert finding["severity"] == "warning" and "assumed" in str(finding["evidence"])


def test_a_fixed_batch_is_not_given_another_name(write):
    path = write(placeholder("x", 2, 64), node("y", "Sqrt", "x", T=FLOAT))
    result = run_json("explain", path, *T4, "--batch", 65536)
    assert result["model"]["batch"] == 2 and "fixed at 2" in result["verdict"]


def in_terminal(*arguments, columns, **environment):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 25, columns, 0, 0))
    environment = {"TERM": "xterm", **environment}
    with subprocess.Popen([BINARY, *map(str, arguments)], stdout=theirs, env=environment):
        os.close(theirs)
        text = b""
        with contextlib.suppress(OSError):
            while chunk := os.read(ours, 4096):
                text += chunk
    os.close(ours)
    return text.decode()


def test_a_terminal_gets_colour_and_its_width(write):
    path = write(ON_CPU)
    assert "\x1b[" in in_terminal("explain", path, columns=80)
    assert "\x1b" not in run("explain", path)
    plain = in_terminal("explain", path, columns=40, NO_COLOR="1")
    assert "\x1b" not in plain and max(map(len, plain.splitlines())) <= 40
    assert plain.split() == run("explain", path).split()


@pytest.mark.parametrize("command", ["explain", "optimize", "fix"])
def test_no_answer_is_over_25_lines_or_has_an_exponent(write, tmp_path, command):
    many = placeholder("x", 4) + "".join(
        node(f"{'long' * 80}{i}", "Exp", "x", T=FLOAT, device=f"/job:j{i}") for i in range(90)
    )
    for path in [*CASES.glob("*.pbtxt"), write(many)]:
        output = ["-o", tmp_path / "out.pbtxt"] * (command == "fix")
        text = in_terminal(command, path, *T4, *output, columns=60)
        assert 2 <= len(text.splitlines()) <= 25, text
        assert not re.search(r"\de[-+]\d", text)


def test_fail_on(write):
    run("explain", write(ON_CPU))
    run("explain", write(ON_CPU), "--fail-on", "Warning", status=1)
    run("explain", write(HEALTHY), "--fail-on", "note")
    run("explain", write(HEALTHY), "--fail-on", "often", status=2)
    run("explain", case("two_towers"), "--fail-on", "warning", status=1)


def test_a_baseline_fails_on_what_is_worse_and_prints_only_that(write):
    def saved(graph, *flags):
        return write(run("explain", write(graph), *flags, "--json"), name="old.json")

    old = ("--baseline", saved(HEALTHY, *T4))
    assert run("explain", write(HEALTHY), *T4, *old) == "It is no worse than the baseline.\n"
    text = run("explain", write(ON_CPU), *T4, *old, status=1)
    assert all(part in text for part in ("New warning", "copy: 'middle/op:0'", "time grew"))
    larger = write(three_ops("Sqrt", 4400))
    assert "memory of GPU:0 grew" in run("explain", larger, *T4, *old, status=1)
    run("explain", larger, *T4, *old, "--tolerance", "20%")
    assert "10% or 0.1" in run("explain", larger, *T4, *old, "--tolerance", 20, status=2)
    assert "now are not" in run("explain", write(three_ops("Sqrt", -1)), *T4, *old, status=1)
    assert "this run has no --machine" in run("explain", write(HEALTHY), *old, status=2)
    assert "other devices" in run("explain", write(HEALTHY), *T4, "--gpus", 2, *old, status=2)

    old = ("--baseline", saved(ON_CPU))
    run("explain", write(ON_CPU), *old)
    assert "Gone:" in run("explain", write(HEALTHY), *old)
    moved = ON_CPU.replace("middle", "another")
    assert "'another'" in run("explain", write(moved), *old, status=1)


def test_a_baseline_from_before_findings_opens_and_another_file_does_not(write):
    old = run_json("explain", write(HEALTHY), *T4)
    del old["findings"], old["verdict"], old["enclosed"], old["step"]["unknowns"]
    baseline = ("--baseline", write(b"\xef\xbb\xbf", json.dumps(old), name="old.json"))
    run("explain", write(HEALTHY), *T4, *baseline)
    run("explain", write(ON_CPU), *T4, *baseline, status=1)
    for text in "", "{}", "[1]", '{"format": 1}':
        other = write(text, name="other.json")
        assert "not what explain" in run("explain", write(HEALTHY), "--baseline", other, status=2)


def test_the_native_command_says_what_needs_python(write):
    assert "python -m placelab" in run("watch", write("", name="train.py"), status=2)
    assert "Keras file" in run("explain", write(HEALTHY), "--train", status=2)


def test_allow_lets_a_warning_pass_and_refuses_a_code_that_does_not_exist(write):
    path = write(ON_CPU)
    run("explain", path, "--fail-on", "warning", status=1)
    for spelling in "off_gpu", "Off-GPU", "float64, off_gpu":
        run("explain", path, "--fail-on", "warning", "--allow", spelling)
    assert "Did you mean 'off_gpu'" in run("explain", path, "--allow", "of_gpu", status=2)
    run("explain", case("two_towers"), "--allow", "missing_device", status=1)


def test_the_manual_of_findings_is_made_from_the_rules():
    assert run("findings") == (ROOT / "docs/findings.md").read_text()
    assert run("findings", "no_prefetch").startswith("The pipeline has no `prefetch`.")


def test_wide_letters_count_twice_in_a_terminal(write):
    path = write(placeholder("x", 4), node("层" * 50, "Exp", "x", T=FLOAT, device="/job:ps"))
    text = in_terminal("explain", path, columns=40, NO_COLOR="1")
    assert "层" * 10 in text
    assert max(len(line) + line.count("层") for line in text.splitlines()) <= 40


def test_a_question_on_one_node_still_shows_what_fails_the_gate():
    model = case("dangling_colocation")
    text = run("explain", model, "--node", "new/read", "--fail-on", "warning", status=1)
    assert text.index("Why 'new/read'") < text.index("\nwarning ")


def test_the_page_names_each_node_that_cannot_be_placed(tmp_path):
    run("explain", case("two_towers"), "--gpus", 0, "--html", tmp_path / "page.html", status=1)
    data = re.search(r'id="data">(.*?)</script>', (tmp_path / "page.html").read_text())[1]
    titles = " ".join(entry["title"] for entry in json.loads(data)["view"]["entries"])
    assert "'tower0'" in titles and "'tower1'" in titles
