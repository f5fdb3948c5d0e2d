"""Each limit from both sides, huge graphs, and writes that fail, in bounded memory and time."""

import gzip
import os
import re
import resource
import signal
import subprocess
from pathlib import Path

import pytest
from conftest import BINARY, case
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
    varint,
)

# A sanitizer reserves terabytes of addresses.
SANITIZED = re.search(b"__[at]san_init", Path(BINARY).read_bytes()) is not None
large = pytest.mark.skipif(SANITIZED, reason="too slow under a sanitizer")
huge = pytest.mark.skipif(
    SANITIZED or not os.environ.get("PLACELAB_HUGE"), reason="needs 12 GiB, and PLACELAB_HUGE=1"
)


def limited(*arguments, program=BINARY, gigabytes=6, file_bytes=None, killed=False):
    def set_limits():
        if not SANITIZED:
            resource.setrlimit(resource.RLIMIT_AS, (int(gigabytes * 2**30),) * 2)
        if file_bytes:
            resource.setrlimit(resource.RLIMIT_FSIZE, (file_bytes,) * 2)
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            signal.signal(signal.SIGXFSZ, signal.SIG_DFL if killed else signal.SIG_IGN)

    done = subprocess.run(
        [program, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=120,
        preexec_fn=set_limits,
    )
    return done.returncode, done.stdout + done.stderr


def chain(length):
    first = binary_node("0", "Placeholder", type_attr="dtype")
    return first + b"".join(binary_node(str(i), "Neg", str(i - 1)) for i in range(1, length))


@large
def test_a_chain_of_a_million_nodes_is_placed_and_priced(write):
    path = write(chain(10**6))
    status, text = limited("explain", path, "--machine", "t4", "--verbose")
    assert (status, "1,000,000 on GPU:0" in text) == (0, True), text
    assert limited("explain", path, gigabytes=0.7) == (2, "placelab: out of memory\n")


@huge
@pytest.mark.parametrize(("length", "status"), [(5_000_000, 0), (5_000_001, 2)])
def test_a_graph_may_have_five_million_nodes(write, length, status):
    found, text = limited("explain", write(chain(length)), gigabytes=12)
    words = "limit of 5000000" if status else "5,000,000 on GPU:0"
    assert (found, words in text) == (status, True), text


@huge
@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize(("size", "status"), [(2**31 - 1, 0), (2**31, 2)])
def test_a_file_may_have_two_gibibytes_less_a_byte(write, size, status, zipped):
    def start(name, zeros):
        """A node up to the zeros that end it, which are the text of an attribute."""
        data = b""
        for number, before in [(2, b""), (2, b""), (5, field(1, "_a"))]:
            data = varint(number << 3 | 2) + varint(len(before + data) + zeros) + before + data
        data = field(1, name) + field(2, "NoOp") + data
        return b"\n" + varint(len(data) + zeros) + data

    path = write(b"")
    with gzip.open(path, "wb", 1) if zipped else path.open("wb") as file:
        for name, end in [("a", 2**30), ("b", size)]:
            file.write(start(name, end - file.tell() - len(start(name, 2**29))))
            file.seek(end - 1)
            file.write(b"\0")
    found, text = limited("explain", path, gigabytes=12)
    assert (found, ("GiB" if status else "2 nodes") in text) == (status, True), text


@large
def test_a_group_of_100_000_is_explained_and_fixed(write, tmp_path):
    def member(i):
        label = field(5, field(1, "_class"), field(2, field(1, field(2, f"loc:@{max(i - 1, 0)}"))))
        device = {0: "/cpu:0", 99_999: "/gpu:0"}.get(i, "")
        return binary_node(str(i), "Placeholder", type_attr="dtype", device=device, extra=label)

    path = write(*map(member, range(100_000)))
    status, text = limited("explain", path)
    assert (status, "and 99995 more" in text) == (1, True), text
    status, text = limited("fix", path, "-o", tmp_path / "out")
    assert (status, "1 change" in text) == (0, True), text


def doubling(depth, name="c", signature=""):
    """Each function calls the one before it twice."""
    functions = [function("f0", node("y", "Neg", "x", T=FLOAT), "y:y:0")]
    for i in range(1, depth):
        body = call(name, f"f{i - 1}", "x") + call("d" + name, f"f{i - 1}", f"{name}:output:0")
        functions.append(function(f"f{i}", body, f"d{name}:output:0"))
    text = placeholder("x", 4) + call("c", f"f{depth - 1}", "x") + library(*functions)
    return text.replace("signature {", "signature { " + signature)


MANY = {"T": FLOAT, "num": 1 << 20}
BOMBS = {
    "functions with attributes": doubling(40, signature='attr { name: "U" }'),
    "long names": doubling(18, name="c" * 300),
    "outputs": placeholder("x") + "".join(node(f"u{i}", "Unpack", "x", **MANY) for i in range(99)),
    "inputs": "".join(node(f"s{i}", "AddN", T=FLOAT, N=(1 << 20) - i) for i in range(999)),
    "unknown ops": "".join(
        node(f"u{i}", "Mine") + node(f"v{i}", "Neg", f"u{i}:1000000", T=FLOAT) for i in range(99)
    ),
}


@large
@pytest.mark.parametrize("name", BOMBS)
def test_a_small_file_is_refused_before_it_fills_the_memory(write, name):
    status, text = limited("explain", write(BOMBS[name]), gigabytes=1.5)
    assert (status, "would pass the limit" in text) == (2, True), text


@large
def test_a_conflict_at_each_of_100_000_nodes_is_explained_and_fixed(write, tmp_path):
    label = field(5, field(1, "_class"), field(2, field(1, field(2, "loc:@hub"))))
    path = write(
        binary_node("hub", "Placeholder", type_attr="dtype", device="/cpu:0"),
        *(binary_node(str(i), "Neg", "hub", device="/gpu:0", extra=label) for i in range(100_000)),
    )
    assert "100,000 problems" in limited("explain", path)[1]
    assert "1 change" in limited("fix", path, "-o", tmp_path / "out")[1]


@large
def test_a_gzip_file_is_refused_as_it_passes_the_limit(write):
    status, text = limited("explain", write(gzip.compress(bytes(64 << 20), 1) * 40))
    assert (status, "2 GiB" in text.replace(".0", "")) == (2, True), text


@pytest.mark.parametrize(("depth", "status"), [(30, 0), (34, 2)])
def test_messages_nest_only_so_deep(write, depth, status):
    value = b""
    for _ in range(depth):  # Three messages each: a value, its function, and that one's attribute.
        value = field(10, field(2, field(1, "a"), field(2, value)))
    found, text = limited(
        "explain", write(binary_node("x", "NoOp", extra=field(5, field(1, "_a"), field(2, value))))
    )
    assert (found, "limit of 100" in text) == (status, status == 2), text


@pytest.mark.parametrize(
    ("sizes", "status"), [([1] * 32, 0), ([1] * 33, 2), ([2**61 - 1], 0), ([2**61], 2)], ids=str
)
def test_a_tensor_has_a_limited_rank_and_size(write, sizes, status):
    assert limited("explain", write(placeholder("x", *sizes)), "--machine", "t4")[0] == status


@pytest.mark.parametrize("killed", [False, True])
@pytest.mark.parametrize(
    "command", [["fix", "-o"], ["optimize", "-o"], ["explain", "--html"]], ids=str
)
def test_a_write_that_stops_leaves_the_old_file(write, command, killed):
    old = write(placeholder("precious"), name="out.html")
    status, text = limited(
        command[0], case("tiny_ops_after_big_ones"), command[1], old, file_bytes=1000, killed=killed
    )
    assert status == (-signal.SIGXFSZ if killed else 2), text
    assert old.read_text() == placeholder("precious")
    assert killed or list(old.parent.iterdir()) == [old]


@pytest.mark.parametrize("killed", [False, True])
def test_a_folder_appears_whole_or_not_at_all(write, tmp_path, killed):
    write(saved_model(meta_graph(placeholder("x"))), name="m/saved_model.pbtxt")
    write(bytes(5000), name="m/variables/variables.data")
    assert (
        limited("fix", tmp_path / "m", "-o", tmp_path / "out", file_bytes=1000, killed=killed)[0]
        != 0
    )
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("killed", [False, True])
def test_a_sweep_that_stops_leaves_the_old_results(write, killed):
    old = write('{"machine": {}}', name="results.json")
    arguments = ["sqrt", "--max-size", 1, "-o", old]
    program = Path(BINARY).with_name("sweeps")
    status, text = limited(*arguments, program=program, file_bytes=1000, killed=killed)
    assert status == (-signal.SIGXFSZ if killed else 2), text
    assert old.read_text() == '{"machine": {}}'
