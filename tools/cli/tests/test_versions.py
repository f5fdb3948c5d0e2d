"""Other TensorFlows than the newest. The facts are from each release's own registry."""

import pytest
from conftest import devices, run, run_json
from graphs import FLOAT, INT32, Raw, call, function, library, node, placeholder

HALF = Raw("type: DT_HALF")


@pytest.mark.parametrize(
    ("typed", "release", "build"),
    [
        ("2.19", "2.19", "CUDA"),
        ("2.19.1", "2.19", "CUDA"),
        ("TensorFlow 2.10.0", "2.10", "CUDA"),
        ("2.21.0-dev20250801", "2.21", "CUDA"),
        ("2.14-ROCm", "2.14", "ROCm"),
        ("tensorflow-rocm==2.14.0.600", "2.14", "ROCm"),
    ],
)
def test_a_version_as_people_write_it(typed, release, build):
    found = run_json("ops", "NoOp", "--tensorflow", typed)
    assert found["tensorflow"].startswith(f"{release}.")
    assert found["build"] == build
    assert not found["note"]


@pytest.mark.parametrize(
    ("typed", "nearest"),
    [("2.12", "2.13"), ("2.1", "2.10"), ("2.30", "2.22"), ("2.19-rocm", "2.14-rocm")],
)
def test_an_unknown_version_gets_the_nearest_and_a_note(write, typed, nearest):
    note = f"does not know TensorFlow {typed}, so this answer is for the nearest version, {nearest}"
    graph = write(placeholder("x", 64), node("y", "Sqrt", "x", T=FLOAT))
    for command in (["ops", "Sqrt"], ["explain", graph], ["fit", graph]):
        assert note in " ".join(run(*command, "--tensorflow", typed).split())


def test_the_history_of_a_kernel():
    text = run("ops", "MatMul", "--dtype", "bfloat16")
    assert "GPU kernel for bfloat16 since 2.13 or earlier (not in 2.10)" in text
    assert "XLA has a GPU kernel" in text
    assert "ROCm, in TensorFlow 2.14, has no GPU kernel" in run("ops", "ImageProjectiveTransformV3")


def half_range(**more):
    return placeholder("x", dtype=HALF) + node("y", "Range", "x", "x", "x", Tidx=HALF, **more)


def in_xla(op):
    body = function("f", node("d", op, "x", T=FLOAT), "d:output:0")
    return placeholder("x", 8, 8) + call("y", "f", "x", _XlaMustCompile=True) + library(body)


PRODUCT = placeholder("x", 512, 512, dtype=Raw("type: DT_BFLOAT16"))
PRODUCT += node("y", "Sqrt", "x", T=Raw("type: DT_BFLOAT16"))


@pytest.mark.parametrize(
    ("graph", "old", "status"),
    [
        (PRODUCT, "2.10", 0),
        (half_range(device="/GPU:0"), "2.14", 1),
        (in_xla("MatrixDeterminant"), "2.14", 1),
    ],
    ids=["on the CPU", "not placed", "not compiled"],
)
def test_the_upgrade_that_is_advised_is_the_first_that_mends_it(write, graph, old, status):
    path = write(graph)
    (finding,) = run_json("explain", path, "--tensorflow", old, status=status)["findings"]
    assert finding["fix"].startswith("Upgrade to TensorFlow 2.")
    advised = finding["fix"].split()[3]
    assert not run_json("explain", path, "--tensorflow", advised)["findings"]
    releases = run_json("ops", "NoOp")["built_in"]
    before = releases[releases.index(advised) - 1]
    assert run_json("explain", path, "--tensorflow", before, status=status)["findings"]


@pytest.mark.parametrize(
    "graph",
    [
        placeholder("x", 512, 512, dtype=INT32) + node("y", "MatMul", "x", "x", T=INT32),
        PRODUCT.replace('op: "Sqrt"', 'op: "Sqrt" device: "/CPU:0"'),
    ],
    ids=["no release has it", "it asks for the CPU"],
)
def test_no_upgrade_is_advised_in_vain(write, graph):
    result = run_json("explain", write(graph), "--tensorflow", "2.10")
    assert devices(result)["y"] == "CPU:0"
    assert "Upgrade" not in str(result["findings"])


def test_an_op_that_is_too_new_is_said_to_be(write):
    graph = write(placeholder("x", dtype=Raw("type: DT_STRING")), node("y", "DecodeWebP", "x"))
    assert "2.20" in run("explain", graph, "--tensorflow", "2.14")


@pytest.mark.parametrize(
    ("release", "device"), [("2.14-rocm", "GPU:0"), ("2.16", "GPU:0"), ("2.17", "CPU:0")]
)
def test_an_identity_follows_its_input_only_in_newer_releases(write, release, device):
    graph = write(
        placeholder("x"),
        node("a", "Neg", "x", T=FLOAT, device="/cpu:0"),
        node("same", "Identity", "a", T=FLOAT),
        node("b", "Neg", "same", T=FLOAT, device="/cpu:0"),
    )
    assert devices(run_json("explain", graph, "--tensorflow", release))["same"] == device


@pytest.mark.parametrize(
    ("card", "release", "said"),
    [
        ("t4", "2.14-rocm", "cannot use NVIDIA's cards"),
        ("rtx5090", "2.22", "5090 is newer than TensorFlow 2.22's CUDA"),
        ("h100", "2.10", "H100 is newer than TensorFlow 2.10's CUDA"),
    ],
)
def test_a_build_that_is_not_made_for_the_card(write, card, release, said):
    graph = write(placeholder("x", 64), node("y", "Sqrt", "x", T=FLOAT))
    for command in ("explain", "fit"):
        text = run(command, graph, "--machine", card, "--tensorflow", release)
        assert said in " ".join(text.split("\n\n")[0].split())
        assert " ".join(text.split()).count(said) == 1
        assert said not in " ".join(run(command, graph, "--machine", "h100").split())


def test_an_amd_card_gets_the_kernels_of_the_rocm_build(write):
    determinant = node("y", "MatrixDeterminant", "x", T=FLOAT)
    graph = write(placeholder("x", 512, 512), determinant)
    for card, device in ("h100", "GPU:0"), ("AMD Instinct MI300X", "CPU:0"):
        for version in (), ("--tensorflow", "2.19"):
            assert devices(run_json("explain", graph, "--machine", card, *version))["y"] == device
    pinned = write(
        placeholder("x", 512, 512), node("y", "MatrixDeterminant", "x", T=FLOAT, device="/GPU:0")
    )
    both = run_json("fit", pinned, "--machine", "h100", "mi300x")
    assert [card["machine"] for card in both["cards"]] == ["h100"] and "ROCm" in str(both["notes"])
    assert not run_json("fit", pinned, "--machine", "mi300x", status=1)["placed"]


def test_what_is_not_known_of_a_python_function_is_said():
    assert "may make other ops" in " ".join(run("ops", "tf.nn.ctc_loss").split())
    assert "may make other ops" not in " ".join(run("ops", "mat_mul").split())
    assert "which ops 'tf.sort' makes is not known" in run("ops", "tf.sort", status=2)
