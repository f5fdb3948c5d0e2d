"""Seeded random graphs over every op and type that the runtime has, with TensorFlow as the oracle.

Each node's result is compared with TensorFlow's on the very inputs that the node had, so that
rounding does not add up, and a comparison or a cast cannot blow it up.
PLACELAB_GRAPHS sets how many there are.
"""

import functools
import os
import random
import re
from collections import Counter

import numpy as np
import placelab
import pytest

tf = pytest.importorskip("tensorflow")
from tensorflow.python.framework import op_def_registry  # noqa: E402

GRAPHS = int(os.environ.get("PLACELAB_GRAPHS", "400"))
FLOATS = ["float16", "float32", "float64"]
NUMBERS = [*FLOATS, "int32", "int64"]
ALL = [*NUMBERS, "bool"]
TYPES = {
    **dict.fromkeys(["Sqrt", "Exp", "Log", "Tanh", "RealDiv", "RandomStandardNormal"], FLOATS),
    **dict.fromkeys(
        [
            "Square",
            "Neg",
            "Relu",
            "AddV2",
            "Sub",
            "Mul",
            "Maximum",
            "Greater",
            "Less",
            "MatMul",
            "Sum",
            "Mean",
            "Range",
        ],
        NUMBERS,
    ),
    **dict.fromkeys(["AssignAddVariableOp", "AssignSubVariableOp"], NUMBERS),
    **dict.fromkeys(
        [
            "Equal",
            "Cast",
            "Identity",
            "Transpose",
            "Reshape",
            "Shape",
            "ZerosLike",
            "Fill",
            "StridedSlice",
            "TensorScatterUpdate",
        ],
        ALL,
    ),
}
TOLERANCE = {"float16": 2e-3, "float32": 1e-6, "float64": 1e-14}


def in_tensorflow(op, inputs, attrs):
    """The result, or None for an error."""
    try:
        with tf.device("/CPU:0"):
            if op.startswith("Assign"):
                variable = tf.Variable(inputs[0])
                getattr(tf.raw_ops, op)(resource=variable.handle, value=inputs[1])
                return variable.numpy()
            names = [
                arg.name.replace("reduction_indices", "axis")
                for arg in op_def_registry.get(op).input_arg
            ]
            return getattr(tf.raw_ops, op)(
                **dict(zip(names, map(tf.constant, inputs), strict=True)), **attrs
            ).numpy()
    except (tf.errors.InvalidArgumentError, tf.errors.UnimplementedError):
        return None


class RandomGraph:
    """It grows until it is long enough, or until TensorFlow refuses its last node."""

    def __init__(self, seed):
        self.rng, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.proto = tf.compat.v1.GraphDef(versions={"producer": tf.version.GRAPH_DEF_VERSION})
        self.values, self.feeds, self.steps, self.fails = {}, {}, {}, False
        self.large = seed % 20 == 0
        while len(self.steps) < 12 and not self.fails:
            op = self.rng.choice(list(TYPES))
            self.apply(op, *self.operands(op, self.rng.choice(TYPES[op])))

    def add(self, op, inputs=(), **attrs):
        node = self.proto.node.add(name=f"n{len(self.proto.node)}", op=op, input=inputs)
        for name, value in attrs.items():
            if isinstance(value, tf.DType):
                node.attr[name].type = value.as_datatype_enum
            elif isinstance(value, np.ndarray):
                node.attr[name].tensor.CopyFrom(tf.make_tensor_proto(value))
            elif value is None:
                node.attr[name].shape.unknown_rank = True
            else:
                setattr(node.attr[name], "b" if isinstance(value, bool) else "i", value)
        return node.name

    def given(self, value, dtype):
        value = np.asarray(value, dtype)
        if self.rng.random() < 0.5:
            name = self.add("Const", dtype=tf.as_dtype(dtype), value=value)
        else:
            name = self.add("Placeholder", dtype=tf.as_dtype(dtype))
            self.feeds[name] = value
        self.values[name] = value
        return name

    def shape(self, rank=None):
        rank = self.rng.randint(0, 4) if rank is None else rank
        sizes = (150, 300, 700) if self.large and rank <= 2 else (0, *[1, 2, 3, 4, 5, 17] * 4)
        return [self.rng.choice(sizes) for _ in range(rank)]

    def tensor(self, dtype, shape=None):
        """An earlier one if any fits."""
        fits = [
            name
            for name, value in self.values.items()
            if value.dtype == dtype
            and shape in (None, list(value.shape))
            and name not in self.unknown()
        ]
        if fits and self.rng.random() < 0.8:
            return self.rng.choice(fits[-3:])
        values = self.numbers.normal(0, 4, self.shape() if shape is None else shape)
        if dtype in FLOATS and values.size and self.rng.random() < 0.1:
            values.flat[0] = self.rng.choice([np.nan, np.inf, -np.inf, 0, -0.0, 200])
        return self.given(values > 0 if dtype == "bool" else values, dtype)

    def unknown(self):
        return [name for name, step in self.steps.items() if step[0] == "RandomStandardNormal"]

    def spoiled(self, numbers):
        """Now and then with one of them wrong."""
        numbers = list(numbers)
        if numbers and self.rng.random() < 0.06:
            numbers[self.rng.randrange(len(numbers))] += self.rng.choice((1, 2, 7))
        return numbers

    def operands(self, op, dtype):
        rng = self.rng
        index = rng.choice(("int32", "int64"))
        if op == "RandomStandardNormal":
            return [self.given(self.shape(), index)], {"dtype": tf.as_dtype(dtype)}
        if op == "Fill":
            return [self.given(self.shape(), index), self.tensor(dtype, [])], {}
        if op == "Range":
            return [
                self.given(v, dtype)
                for v in (
                    rng.randint(-9, 3),
                    rng.randint(0, 40),
                    rng.choice((1, 1, 2, 3, 2.5, 1.25, 7, 9, -1, 0)),
                )
            ], {}
        if op == "MatMul":
            (m, k), n, flips = self.shape(2), self.shape(1)[0], [rng.random() < 0.5 for _ in "ab"]
            shapes = [
                shape[::-1] if flip else shape
                for shape, flip in zip(([m, k], self.spoiled([k, n])), flips, strict=True)
            ]
            return [self.tensor(dtype, shape) for shape in shapes], dict(
                zip(("transpose_a", "transpose_b"), flips, strict=True)
            )
        x = self.tensor(dtype)
        shape = list(self.values[x].shape)
        rank = len(shape)
        if op.startswith("Assign"):
            return [x, self.tensor(dtype, self.spoiled(shape))], {}
        if op in ("Cast", "Shape"):
            return [x], {"DstT": tf.as_dtype(rng.choice(ALL))} if op == "Cast" else {
                "out_type": tf.as_dtype(index)
            }
        if op in ("Sum", "Mean"):
            axes = [
                axis - rank * rng.randint(0, 1)
                for axis in rng.sample(range(rank), rng.randint(0, rank))
            ]
            return [x, self.given(self.spoiled(axes), index)], {"keep_dims": rng.random() < 0.5}
        if op == "Transpose":
            return [x, self.given(self.spoiled(rng.sample(range(rank), rank)), index)], {}
        if op == "Reshape":
            dims = self.spoiled([*rng.sample(shape, rank), 1])
            return [x, self.given([-1, *dims[2:]] if rng.random() < 0.5 else dims, index)], {}
        if op == "StridedSlice":
            count = rng.randint(min(rank, 1), rank)
            bounds = [[rng.randint(-4, 4) for _ in range(count)] for _ in "be"]
            masks = {
                f"{name}_mask": rng.getrandbits(count) * (rng.random() < chance)
                for name, chance in (
                    ("begin", 0.8),
                    ("end", 0.8),
                    ("new_axis", 0.2),
                    ("shrink_axis", 0.1),
                    ("ellipsis", 0.1),
                )
            }
            return [
                x,
                *(
                    self.given(v, index)
                    for v in (*bounds, rng.choices((1, 1, 1, 2, -1, -2), k=count))
                ),
            ], masks
        if op == "TensorScatterUpdate":
            depth = rng.randint(rank > 0 and rng.random() < 0.9, rank)
            rows = sorted(
                {
                    tuple(self.spoiled(rng.randrange(max(size, 1)) for size in shape[:depth]))
                    for _ in range(3)
                }
            )
            return [
                x,
                self.given(np.reshape(rows, (len(rows), depth)), index),
                self.tensor(dtype, [len(rows), *shape[depth:]]),
            ], {}
        if len(op_def_registry.get(op).input_arg) == 1:
            return [x], {}
        other = (
            shape
            if rng.random() < 0.5
            else [rng.choice((size, size, 1)) for size in shape[rng.randint(0, rank) :]]
        )
        return rng.sample([x, self.tensor(dtype, self.spoiled(other))], 2), {}

    def apply(self, op, inputs, attrs):
        values = [self.values[name] for name in inputs]
        if op.startswith("Assign"):
            dtype = tf.as_dtype(values[0].dtype)
            handle = self.add("VarHandleOp", dtype=dtype, shape=None)
            first = self.add("AssignVariableOp", [handle, inputs[0]], dtype=dtype)
            update = self.add(op, [handle, inputs[1], "^" + first], dtype=dtype)
            name = self.add("ReadVariableOp", [handle, "^" + update], dtype=dtype)
        else:
            types = {
                arg.type_attr: tf.as_dtype(value.dtype)
                for arg, value in zip(op_def_registry.get(op).input_arg, values, strict=True)
            }
            name = self.add(op, inputs, **types, **attrs)
        self.steps[name] = op, inputs, attrs
        result = in_tensorflow(op, values, attrs)
        self.fails = result is None
        if not self.fails:
            self.values[name] = np.asarray(result)


def check_node(op, inputs, attrs, ours):
    theirs = np.asarray(in_tensorflow(op, inputs, attrs))
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    if op == "RandomStandardNormal":
        assert ours.size < 1000 or abs(ours.astype(float).std() - 1) < 0.15
    elif ours.dtype.kind != "f":
        # TensorFlow leaves a cast out of range undefined.
        defined = (
            np.abs(inputs[0].astype(float)) < 2**31 if op == "Cast" and ours.dtype != bool else ...
        )
        np.testing.assert_array_equal(ours[defined], theirs[defined])
    elif op in ("Sum", "Mean", "MatMul"):
        # TensorFlow's own sums round in the narrow type, so its float64 result is the standard.
        exact, scale = (
            in_tensorflow(
                op, [f(x).astype(float) if x.dtype.kind == "f" else x for x in inputs], attrs
            )
            for f in (np.positive, np.abs)
        )
        close = (
            np.abs(ours - exact)
            <= 4 * TOLERANCE[ours.dtype.name] * scale + np.finfo(ours.dtype).tiny
        )
        assert np.all(
            close
            | (ours == np.asarray(exact).astype(ours.dtype))
            | (np.isnan(ours) & np.isnan(exact))
        )
    else:
        np.testing.assert_allclose(
            ours, theirs, TOLERANCE[ours.dtype.name], np.finfo(ours.dtype).tiny
        )


@functools.cache
def graphs():
    return [RandomGraph(seed) for seed in range(GRAPHS)]


def check_graph(graph, virtual_gpus):
    session = placelab.Session(graph.proto, virtual_gpus, gpus=0)
    names = list(graph.values)
    ours = dict(zip(names, session.run(names, graph.feeds), strict=True))
    for name in graph.values.keys() & graph.steps.keys():
        op, inputs, attrs = graph.steps[name]
        try:
            check_node(op, [ours[source] for source in inputs], attrs, ours[name])
        except AssertionError as error:
            raise AssertionError(f"{op} {attrs} of {[ours[i] for i in inputs]}: {error}") from error
    # With few fetches, buffers are reused and ops are fused, and no bit may change.
    last = [name for name in names[-3:] if name not in graph.unknown()]
    for name, again in zip(last, session.run(last, graph.feeds), strict=True):
        np.testing.assert_array_equal(again, ours[name], strict=True)
    if graph.fails and not virtual_gpus:
        name, (op, inputs, attrs) = list(graph.steps.items())[-1]
        with pytest.raises(placelab.Error, match=re.escape(op)):
            session.run(name, graph.feeds)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("virtual_gpus", [0, 1])
def test_random_graphs_agree(virtual_gpus):
    faults = []
    for seed, graph in enumerate(graphs()):
        try:
            check_graph(graph, virtual_gpus)
        except (AssertionError, placelab.Error, pytest.fail.Exception) as error:
            op, inputs, attrs = list(graph.steps.values())[-1]
            values = [graph.values[name] for name in inputs]
            last = f"{op} {attrs} of {[x if x.size < 6 else x.shape for x in values]}"
            faults.append(f"seed {seed}, ending in {last}: {' '.join(str(error).split())[:600]}")
    assert not faults, "\n".join(faults[:30])


def test_they_cover_every_op_and_type_and_some_errors():
    seen = Counter(
        (
            op,
            attrs["dtype"].name
            if "dtype" in attrs
            else graph.values[inputs[op == "Fill"]].dtype.name,
        )
        for graph in graphs()
        for op, inputs, attrs in graph.steps.values()
    )
    assert seen.keys() == {(op, dtype) for op, dtypes in TYPES.items() for dtype in dtypes}
    assert 0.1 < np.mean([graph.fails for graph in graphs()]) < 0.6
