"""Right files in odd forms, wrong files, and broken ones."""

import gzip
import os
import re

import pytest
from conftest import devices, run, run_json
from graphs import (
    FLOAT,
    binary_node,
    call,
    field,
    function,
    library,
    meta_graph,
    node,
    placeholder,
    saved_model,
)

TEXT = placeholder("x", 2) + node("y", "Sqrt", "x", T=FLOAT, device="/cpu:0")
BINARY = binary_node("x", "Placeholder", type_attr="dtype") + binary_node(
    "y", "Sqrt", "x", device="/cpu:0"
)
OTHER = placeholder("old", 2)


@pytest.mark.parametrize(
    ("files", "given"),
    [
        ({"a.pb": TEXT}, "a.pb"),
        ({"a.pbtxt": BINARY}, "a.pbtxt"),
        ({"a.graphdef": gzip.compress(BINARY)}, "a.graphdef"),
        ({"a.gz": gzip.compress(TEXT.encode())}, "a.gz"),
        ({"a": "\ufeff# A comment\r\n" + TEXT.replace("\n", " # more\r\n")}, "a"),
        ({"a": TEXT.encode("utf-16")}, "a"),
        ({"a.meta": field(2, BINARY)}, "a"),
        ({"m/saved_model.pb": field(1, 1) + field(2, field(2, BINARY))}, "m"),
        ({"m/saved_model.pbtxt": saved_model(meta_graph(OTHER, "train"), meta_graph(TEXT))}, "m"),
        (
            {
                "m/9/saved_model.pbtxt": saved_model(meta_graph(OTHER)),
                "m/10/saved_model.pbtxt": saved_model(meta_graph(TEXT)),
            },
            "m",
        ),
        (
            {
                "c/checkpoint": 'model_checkpoint_path: "/gone/m-1"\n',
                "c/m-1.meta": meta_graph(TEXT),
                "c/m-2.meta": meta_graph(OTHER),
                "c/graph.pbtxt": OTHER,
            },
            "c",
        ),
    ],
)
def test_each_form_gives_the_same_placement(write, tmp_path, files, given):
    for name, contents in files.items():
        write(contents, name=name)
    assert devices(run_json("explain", tmp_path / given)) == {"x": "CPU:0", "y": "CPU:0"}


@pytest.mark.parametrize(
    ("name", "contents", "named"),
    [
        ("m.keras", b"PK\x03\x04....config.json", ".keras"),
        ("m.h5", b"\x89HDF\r\n\x1a\n", ".h5"),
        ("m.pb", b"\x1c\0\0\0TFL3", ".tflite"),
        ("m.pb", field(1, 8) + field(2, "tf2onnx") + field(7, field(2, "graph")), "ONNX"),
        ("fingerprint.pb", field(1, 1 << 60) + field(2, 1 << 61), "fingerprint"),
        (
            "keras_metadata.pb",
            field(1, field(3, "root"), field(4, "_tf_keras_network")),
            "keras_metadata",
        ),
        ("m.index", b"\0" * 40 + bytes.fromhex("57fb808b247547db"), ".index"),
        ("m.data-00000-of-00001", b"\0\0\x80?" * 9, ".data"),
        ("saved_model.pb", "version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
    ],
)
def test_a_wrong_file_is_named_with_the_way_to_export(write, name, contents, named):
    message = run("explain", write(contents, name=name), status=2).split("': ", 1)[1]
    assert named in message
    assert "export" in message


def nest(depth, calls):
    """Functions that each call the next `calls` times."""
    functions = [function(f"f{depth}", "", "x")]
    for i in range(depth):
        body = "".join(call(f"c{k}", f"f{i + 1}", "x") for k in range(calls))
        functions.append(function(f"f{i}", body, "c0:output:0"))
    return placeholder("x") + call("top", "f0", "x") + library(*functions)


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        (b"", "empty"),
        (BINARY[:-3], "truncated.*'y'"),
        (TEXT[:-8], "line 2.*truncated"),
        (gzip.compress(BINARY)[:-9], "truncated"),
        (TEXT.replace("device", "devise"), "line 2.*devise"),
        (TEXT + TEXT, "two nodes are named 'x'"),
        (node("y", "Sqrt", "gone", T=FLOAT), "'y'.*'gone'"),
        (TEXT + node("z", "Sqrt", "y:1", T=FLOAT), "'z'.*'y:1'"),
        (node("a", "Sqrt", "b", T=FLOAT) + node("b", "Sqrt", "a", T=FLOAT), "'[ab]' is in a cycle"),
        (
            placeholder("x")
            + call("c", "f", "x")
            + library(function("f", call("c", "f", "x"), "x")),
            "recursion",
        ),
        (placeholder("x", *[1] * 33), "'x'.*limited to 32"),
        (placeholder("x", 1 << 40, 1 << 40), "'x'"),
        (nest(100, 1), "limit of 100"),
        (nest(40, 2), "limit of 5000000"),
    ],
    ids=lambda item: item if isinstance(item, str) and len(item) < 30 else "",
)
def test_a_broken_graph_is_refused_by_name(write, contents, words):
    assert re.search(words, run("explain", write(contents), status=2))


def test_functions_may_nest_to_the_limit(write):
    assert run_json("explain", write(nest(99, 1)))["placed"]


def test_a_file_past_the_limit_is_refused_unread(write):
    path = write(BINARY)
    os.truncate(path, 3 << 30)
    assert "GiB" in run("explain", path, status=2)


@pytest.mark.parametrize(
    ("device", "code"),
    [("1", "malformed_device"), ("CPU:*", "malformed_device"), ("/job:worker", "missing_device")],
)
def test_an_odd_device_is_a_problem_that_fix_mends(write, tmp_path, device, code):
    path = write(placeholder("x", device=device))
    assert [problem["code"] for problem in run_json("explain", path, status=1)["problems"]] == [
        code
    ]
    assert run_json("fix", path, "-o", tmp_path / "out")["placed"]
