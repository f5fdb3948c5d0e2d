import gzip

from conftest import devices, run, run_json
from graphs import (
    FLOAT,
    INT32,
    RESOURCE,
    binary_node,
    call,
    field,
    func,
    function,
    ints,
    library,
    meta_graph,
    node,
    placeholder,
    saved_model,
    shape,
)

PINNED = "# Mine\n" + placeholder("x") + node("y", "Sqrt", "x", T=FLOAT, device="/gpu:3")


def test_text_changes_only_in_its_fields(write, tmp_path):
    run("fix", write(PINNED), "--gpus", 2, "-o", tmp_path / "out")
    assert (tmp_path / "out").read_text() == PINNED.replace("/gpu:3", "/device:GPU:1")


def test_unknown_fields_and_compression_survive(write, tmp_path):
    def graph(device):
        return binary_node(
            "x", "Placeholder", device=device, type_attr="dtype", extra=field(99, "node")
        ) + field(77, "graph")

    run("fix", write(gzip.compress(graph("/gpu:1"))), "-o", tmp_path / "out")
    assert gzip.decompress((tmp_path / "out").read_bytes()) == graph("/device:GPU:0")


def test_a_job_is_stripped_inside_a_function(write, tmp_path):
    body = node("root", "Sqrt", "x", T=FLOAT, device="/job:ps/device:CPU:0")
    path = write(placeholder("x"), call("c", "f", "x"), library(function("f", body, "root:y:0")))
    [change] = run_json("fix", path, "-o", tmp_path / "out")["changes"]
    assert (change["function"], change["node"]) == ("f", "root")
    assert devices(run_json("explain", tmp_path / "out"))["c/root"] == "CPU:0"


def test_one_link_is_cut_rather_than_many_requests(write, tmp_path):
    group = "".join(
        placeholder(f"{side}{i}", device=device, _class=[f"loc:@{side}0"])
        for side, device in (("a", "/cpu:0"), ("b", "/gpu:0"))
        for i in range(4)
    )
    path = write(group, placeholder("link", _class=["loc:@a0", "loc:@b0"]))
    assert len(run_json("fix", path, "-o", tmp_path / "out")["changes"]) == 1


def test_a_folder_is_copied_whole_and_nothing_is_overwritten(write, tmp_path):
    model = write(
        saved_model(meta_graph(PINNED, serving_default=("x:0", "y:0"))), name="m/saved_model.pbtxt"
    )
    write(b"\0\1", name="m/variables/variables.index")
    write("words", name="m/assets/vocabulary.txt")
    before = model.read_bytes()
    run("fix", model.parent, "-o", tmp_path / "out")
    assert (tmp_path / "out/variables/variables.index").read_bytes() == b"\0\1"
    assert (tmp_path / "out/assets/vocabulary.txt").read_text() == "words"
    assert "serving_default" in run("explain", tmp_path / "out", "--verbose")

    assert "would be lost" in run("fix", model.parent, "-o", tmp_path / "out", status=2)
    assert "never overwritten" in run("fix", model.parent, "-o", model.parent / "inside", status=2)
    assert "would lose" in run("fix", model, "-o", tmp_path / "lone.pbtxt", status=2)
    assert model.read_bytes() == before


def test_the_input_is_not_overwritten_through_a_link(write, tmp_path):
    path = write(PINNED)
    (tmp_path / "link").symlink_to(path)
    assert "never overwritten" in run("fix", path, "-o", tmp_path / "link", status=2)


def test_a_variable_is_pinned_for_a_function_that_cannot_use_it_on_the_gpu(write, tmp_path):
    update = node(
        "update",
        "ResourceSparseApplyMomentum",
        "v",
        "v",
        "x",
        "x",
        "i",
        "x",
        T=FLOAT,
        Tindices=INT32,
    )
    takes = {"v": RESOURCE, "x": FLOAT, "i": INT32}
    path = write(
        node("table", "VarHandleOp", dtype=FLOAT, shape=shape(3)),
        placeholder("x"),
        ints("i", [0]),
        node(
            "c",
            "StatefulPartitionedCall",
            "table",
            "x",
            "i",
            Tin=list(takes.values()),
            Tout=[FLOAT],
            f=func("f"),
        ),
        library(function("f", update, "x", takes)),
    )
    assert "the variable 'table'" in run("explain", path, status=1)
    [change] = run_json("fix", path, "-o", tmp_path / "out")["changes"]
    assert (change["node"], change["to"]) == ("table", "/device:CPU:0")


def test_one_request_is_cleared_rather_than_many_links_cut(write, tmp_path):
    stars = "".join(
        placeholder(hub, device=own)
        + "".join(placeholder(f"{hub}{i}", device=other, _class=[f"loc:@{hub}"]) for i in range(50))
        for hub, own, other in [("a", "/cpu:0", "/gpu:0"), ("b", "/gpu:0", "/cpu:0")]
    )
    changes = run_json("fix", write(stars), "-o", tmp_path / "out")["changes"]
    assert [(change["node"], change["to"]) for change in changes] == [("a", ""), ("b", "")]


def test_a_call_under_colocate_with_binds_its_argument_too(write, tmp_path):
    """TensorFlow refuses it: the argument is on the GPU, and AsString has no kernel there."""
    labels = 'attr { key: "_class" value { list { s: "loc:@x0" } } }'
    body = node("text", "AsString", "x", T=FLOAT, _class=["loc:@x0"])
    path = write(
        placeholder("x0"),
        call("c", "f", "x0", _class=["loc:@x0"]),
        library(function("f", body, "x", attrs=f"arg_attr {{ key: 0 value {{ {labels} }} }}")),
    )
    run("explain", path, "--soft", status=1)
    assert len(run_json("fix", path, "-o", tmp_path / "out")["changes"]) == 1
    run("explain", tmp_path / "out", "--verbose")
