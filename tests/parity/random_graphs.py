"""Seeded graphs that mix all that the placer has rules for. They are placed, and never run."""

from __future__ import annotations

import functools
import random
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow.core.framework import attr_value_pb2, function_pb2
from tensorflow.python.framework import op_def_registry

# A value's kind says more than its type: which ops may take it.
DTYPES = {
    **{
        name: tf.as_dtype(name)
        for name in ("float32", "float16", "int32", "int64", "bool", "string")
    },
    **dict.fromkeys(("variable", "counter", "iterator"), tf.resource),
    **dict.fromkeys(("list", "strings", "dataset"), tf.variant),
}
NUMBERS = ("float32", "float32", "float16", "int32", "int64")
PLAIN = (*NUMBERS, "bool", "string")
PASSED = (*PLAIN, "variable", "variable", "counter", "list", "strings", "dataset")
MILD = ["/device:CPU:0", "/cpu:0", "/device:CPU:*", "/job:localhost", "/replica:0/task:0"]
GPUS = [
    "/device:GPU:0",
    "/gpu:0",
    "/device:GPU:*",
    "/device:GPU:1",
    "/device:GPU:1",
    "/device:GPU:3",
]
WILD = ["/device:CPU:1", "/job:ps", "/job:localhost/task:1", "/device:TPU:0", "GPU:0"]
MAX_DEPTH = 3


def to_attr(value: Any) -> Any:
    attr = attr_value_pb2.AttrValue()
    items = value if isinstance(value, list) else [value]
    if isinstance(value, list):
        attr.list.SetInParent()
    for item in items:
        if isinstance(item, tf.DType):
            field, item = "type", item.as_datatype_enum
        elif isinstance(item, tf.TensorShape):
            field, item = "shape", item.as_proto()
        elif isinstance(item, function_pb2.FunctionDef):
            field, item = "func", attr_value_pb2.NameAttrList(name=item.signature.name)
        elif isinstance(item, str):
            field, item = "s", item.encode()
        else:
            field = {bool: "b", int: "i"}.get(type(item), "tensor")
        if isinstance(value, list):
            getattr(attr.list, field).append(item)
        else:
            attr = attr_value_pb2.AttrValue(**{field: item})
    return attr


def types(kinds: Sequence[str]) -> list[Any]:
    return [DTYPES[kind] for kind in kinds]


@functools.cache
def zero(kind: str) -> Any:
    return tf.make_tensor_proto({"string": "", "bool": False}.get(kind, 0), DTYPES[kind])


class Body:
    """The top level of a graph, or one function."""

    def __init__(self, graph: RandomGraph, nodes: Any, depth: int) -> None:
        self.graph, self.nodes, self.depth, self.rng = graph, nodes, depth, graph.rng
        self.values: dict[str, list[str]] = defaultdict(list)
        self.scope = ""

    def add(self, op: str, inputs: Sequence[str], kinds: Sequence[str], **attrs: Any) -> list[str]:
        """Add a node whose outputs are of `kinds`, with whatever requests chance gives it."""
        rng, graph = self.rng, self.graph
        earlier = len(self.nodes)
        node = self.nodes.add(name=f"{op.lower().strip('_')}{earlier}", op=op, input=inputs)
        if rng.random() < 0.25:
            self.scope = rng.choice(graph.devices) if rng.random() < graph.pinning else ""
        node.device = self.scope
        if earlier and rng.random() < graph.colocating:
            named = {self.nodes[rng.randrange(earlier)].name for _ in range(rng.choice((1, 1, 2)))}
            attrs["_class"] = sorted(f"loc:@{name}" for name in named)
        if graph.labels:
            attrs["_class"] = sorted({*attrs.get("_class", []), *graph.labels})
        while earlier and rng.random() < (0.4 if op in ("Shape", "Size", "Rank") else 0.1):
            node.input.append("^" + self.nodes[rng.randrange(earlier)].name)
        for name, value in attrs.items():
            node.attr[name].CopyFrom(to_attr(value))
        signature = op_def_registry.get(op) or attrs.get("f") or graph.functions[op]
        args = getattr(signature, "signature", signature).output_arg
        outputs = []
        for port, kind in enumerate(kinds):
            arg = f"{args[0].name}:{port}" if len(args) == 1 else f"{args[port].name}:0"
            outputs.append(f"{node.name}:{arg if self.depth else port}")
            self.values[kind].append(outputs[-1])
        return outputs

    def value(self, kind: str) -> str:
        if self.values[kind] and self.rng.random() < 0.85:
            return self.rng.choice(self.values[kind][-4:])
        return self.source(kind)

    def source(self, kind: str) -> str:
        scalar = tf.TensorShape([])
        if kind in ("variable", "counter"):
            held = tf.float32 if kind == "variable" else tf.int32
            return self.add("VarHandleOp", [], [kind], dtype=held, shape=scalar)[0]
        if kind == "ref":
            return self.add("VariableV2", [], [kind], dtype=tf.float32, shape=scalar)[0]
        if kind in ("list", "strings"):
            held = tf.float32 if kind == "list" else tf.string
            sizes = [self.value("int32"), self.value("int32")]
            return self.add(
                "TensorListReserve", sizes, [kind], element_dtype=held, shape_type=tf.int32
            )[0]
        elements = {"output_types": [tf.int64], "output_shapes": [scalar]}
        if kind == "dataset":
            return self.add("RangeDataset", [self.value("int64")] * 3, [kind], **elements)[0]
        if kind == "iterator":
            return self.add("IteratorV2", [], [kind], shared_name="", container="", **elements)[0]
        if self.depth == 0 and self.rng.random() < 0.3:
            return self.add("Placeholder", [], [kind], dtype=DTYPES[kind])[0]
        return self.add("Const", [], [kind], dtype=DTYPES[kind], value=zero(kind))[0]

    def arithmetic(self) -> None:
        kind = self.rng.choice(NUMBERS)
        x, dtype = self.value(kind), DTYPES[kind]
        op = self.rng.choice(("AddV2", "Mul", "MatMul", "Neg", "Less", "Cast", "AsString", "AddN"))
        if op == "Cast":
            to = self.rng.choice(NUMBERS)
            self.add(op, [x], [to], SrcT=dtype, DstT=DTYPES[to])
        elif op in ("Neg", "AsString"):
            self.add(op, [x], [kind if op == "Neg" else "string"], T=dtype)
        elif op == "AddN":
            self.add(op, [x, self.value(kind), self.value(kind)], [kind], T=dtype, N=3)
        else:
            self.add(op, [x, self.value(kind)], ["bool" if op == "Less" else kind], T=dtype)

    def follower(self) -> None:
        op = self.rng.choice(("Identity", "Identity", "Shape", "Size", "Rank", "IdentityN", "NoOp"))
        kind = self.rng.choice(PASSED if op.startswith("Identity") else PLAIN)
        if op == "NoOp":
            self.add(op, [], [])
        else:
            dtype = [DTYPES[kind]] if op == "IdentityN" else DTYPES[kind]
            self.add(
                op, [self.value(kind)], [kind if op.startswith("Identity") else "int32"], T=dtype
            )

    def resource_op(self) -> None:
        kind, held = self.rng.choice([("variable", "float32")] * 3 + [("counter", "int32")])
        handle, dtype = self.value(kind), DTYPES[held]
        op = self.rng.choice(
            ("ReadVariableOp", "ReadVariableOp", "AssignVariableOp", "ResourceGather", "update")
        )
        if op == "ReadVariableOp":
            self.add(op, [handle], [held], dtype=dtype)
        elif op == "ResourceGather":
            self.add(op, [handle, self.value("int64")], [held], dtype=dtype, Tindices=tf.int64)
        elif op == "AssignVariableOp" or kind == "counter":
            self.add("AssignVariableOp", [handle, self.value(held)], [], dtype=dtype)
        elif self.rng.random() < 0.7:
            self.add(
                "ResourceApplyMomentum",
                [handle, self.value(kind), *[self.value(held)] * 3],
                [],
                T=dtype,
            )
        else:  # It has no GPU kernel.
            x, index = self.value(held), self.value("int64")
            self.add(
                "ResourceSparseApplyMomentum",
                [handle, self.value(kind), x, x, index, x],
                [],
                T=dtype,
                Tindices=tf.int64,
            )

    def reference_op(self) -> None:
        op = self.rng.choice(("Assign", "AssignAdd", "Identity", "RefIdentity"))
        inputs = [self.value("ref"), *([self.value("float32")] if op.startswith("Assign") else [])]
        self.add(op, inputs, ["float32" if op == "Identity" else "ref"], T=tf.float32)

    def list_op(self) -> None:
        kind, held = self.rng.choice([("list", "float32")] * 2 + [("strings", "string")])
        handle, index = self.value(kind), self.value("int32")
        op = self.rng.choice(("TensorListSetItem", "TensorListGetItem", "TensorListLength"))
        if op == "TensorListSetItem":
            self.add(op, [handle, index, self.value(held)], [kind], element_dtype=DTYPES[held])
        elif op == "TensorListGetItem":
            self.add(op, [handle, index, index], [held], element_dtype=DTYPES[held])
        else:
            self.add(op, [handle], ["int32"])

    def dataset_op(self) -> None:
        elements = {"output_types": [tf.int64], "output_shapes": [tf.TensorShape([])]}
        op = self.rng.choice(("TakeDataset", "MapDataset", "MakeIterator", "IteratorGetNext"))
        if op == "TakeDataset":
            self.add(op, [self.value("dataset"), self.value("int64")], ["dataset"], **elements)
        elif op == "MapDataset":
            body = self.graph.function(["int64", "variable"], ["int64"], MAX_DEPTH)
            self.add(
                op,
                [self.value("dataset"), self.value("variable")],
                ["dataset"],
                f=body,
                Targuments=[tf.resource],
                **elements,
            )
        elif op == "MakeIterator":
            self.add(op, [self.value("dataset"), self.value("iterator")], [])
        else:
            self.add(op, [self.value("iterator")], ["int64"], **elements)

    def kinds(self, least: int, pool: Sequence[str] = PASSED) -> list[str]:
        return self.rng.choices(pool, k=self.rng.randint(least, 3))

    def marks(self) -> dict[str, bool]:
        return {"_lower_using_switch_merge": self.rng.random() < 0.92}

    def branch(self) -> None:
        takes = self.kinds(0)
        gives = self.kinds(1, [kind for kind in PASSED if DTYPES[kind] != tf.resource])
        count = self.rng.choice((0, 0, 1, 3))
        bodies = [self.graph.function(takes, gives, self.depth + 1) for _ in range(count or 2)]
        inputs = [self.value(kind) for kind in ("int32" if count else "bool", *takes)]
        attrs: dict[str, Any] = {"Tin": types(takes), "Tout": types(gives), **self.marks()}
        if count:
            self.add("Case", inputs, gives, branches=bodies, **attrs)
        else:
            self.add(
                "If",
                inputs,
                gives,
                Tcond=tf.bool,
                then_branch=bodies[0],
                else_branch=bodies[1],
                **attrs,
            )

    def loop(self) -> None:
        state = ["int32", *self.kinds(0)]
        cond = self.graph.function(state, ["bool"], MAX_DEPTH)
        body = self.graph.function(state, state, self.depth + 1, keeps_resources=True)
        inputs = [self.value(kind) for kind in state]
        self.add("While", inputs, state, T=types(state), cond=cond, body=body, **self.marks())

    def call(self) -> None:
        takes = self.kinds(0)
        gives = self.kinds(1, PASSED if self.rng.random() < 0.3 else PLAIN)
        body = self.graph.function(takes, gives, self.depth + 1)
        inputs = [self.value(kind) for kind in takes]
        chance = self.rng.random()
        if chance < 0.1:
            body.attr["_noinline"].b = True
        if chance > 0.9:
            self.add(body.signature.name, inputs, gives)
            return
        marks = {"_XlaMustCompile": True} if chance > 0.85 else {}
        self.add(
            "StatefulPartitionedCall",
            inputs,
            gives,
            Tin=types(takes),
            Tout=types(gives),
            f=body,
            **marks,
        )

    def colocated(self) -> None:
        """As under colocate_with, which labels a node, all in its bodies, and their arguments."""
        if not self.nodes:
            return
        outer = self.graph.labels
        self.graph.labels = [*outer, f"loc:@{self.rng.choice(list(self.nodes)).name}"]
        self.rng.choice((self.branch, self.loop, self.call, self.call))()
        self.graph.labels = outer

    def grow(self, steps: int) -> None:
        recipes: list[Callable[[], None]] = [self.arithmetic, self.follower, self.resource_op] * 3
        recipes += [self.list_op, self.dataset_op]
        if self.depth == 0:
            recipes += [self.reference_op] * 2
        if self.depth < MAX_DEPTH:
            recipes += [self.branch, self.loop, self.call] + [
                self.colocated
            ] * self.graph.nests_labels
        for _ in range(steps):
            self.rng.choice(recipes)()


class RandomGraph:
    def __init__(self, seed: int) -> None:
        rng = self.rng = random.Random(seed)
        self.pinning = rng.choice((0.1, 0.3, 0.7))
        self.colocating = rng.choice((0, 0.03, 0.15))
        pool = MILD + (GPUS if rng.random() < 0.7 else []) + (WILD if rng.random() < 0.15 else [])
        self.devices = rng.sample(pool, rng.randint(1, 4))
        self.nests_labels = rng.random() < 0.4
        self.labels: list[str] = []
        self.functions: dict[str, Any] = {}
        self.proto = tf.compat.v1.GraphDef()
        self.proto.versions.producer = tf.version.GRAPH_DEF_VERSION
        Body(self, self.proto.node, 0).grow(rng.randint(3, 14))
        self.proto.library.function.extend(self.functions.values())

    def function(
        self, takes: Sequence[str], gives: Sequence[str], depth: int, keeps_resources: bool = False
    ) -> Any:
        function = function_pb2.FunctionDef()
        signature = function.signature
        signature.name, signature.is_stateful = f"Body{len(self.functions)}", True
        self.functions[signature.name] = function
        body = Body(self, function.node_def, depth)
        for i, kind in enumerate(takes):
            signature.input_arg.add(name=f"arg{i}", type=DTYPES[kind].as_datatype_enum)
            body.values[kind].append(f"arg{i}")
            if self.labels:
                function.arg_attr[i].attr["_class"].CopyFrom(to_attr(self.labels))
        body.grow(self.rng.randint(0, 4))
        for i, kind in enumerate(gives):
            signature.output_arg.add(name=f"result{i}", type=DTYPES[kind].as_datatype_enum)
            value = (
                f"arg{i}" if keeps_resources and DTYPES[kind] == tf.resource else body.value(kind)
            )
            if self.rng.random() < 0.6:
                [value] = body.add("Identity", [value], [kind], T=DTYPES[kind])
            function.ret[f"result{i}"] = value
        for node in function.node_def:
            if node.op.startswith(("Assign", "Resource")) and self.rng.random() < 0.8:
                signature.control_output.append(node.name)
                function.control_ret[node.name] = node.name
        return function


def random_graph(seed: int) -> Any:
    """The same GraphDef for the same seed."""
    return RandomGraph(seed).proto


if __name__ == "__main__":
    # Some for the fuzzer to start from.
    for number in range(150):
        Path(sys.argv[1], f"{number}.pb").write_bytes(random_graph(number).SerializeToString())
