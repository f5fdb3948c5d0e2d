"""Print, as JSON, the nodes that TensorFlow finally runs in a step, and its transfers. Needs no
GPU.

    tf_final.py MODEL [--gpus N] [--soft] [--capability 8.0] [--fetch NODE...] [--off PASS...]

A real Session, or the real function runtime, prepares the step on stand-in GPUs: placer, Grappler,
partitioning, and the passes over each partition. A call that is left is then prepared as its kernel
would, under the call's name. Bodies of datasets, of XLA clusters and of control flow that is not
lowered are not opened. Exits 1 if TensorFlow refuses the graph.

From Python, `session()` takes a GraphDef and `function()` a concrete function. Import this module
BEFORE tensorflow. It needs g++ and a CUDA build of TensorFlow, and compiles once, for half a
minute.
"""

# ruff: noqa: E402 - the stand-in GPUs must be registered before TensorFlow is imported.
import argparse
import collections
import ctypes
import dataclasses
import json
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tf_build import load_library


class _Bytes(ctypes.Structure):
    _fields_ = [("data", ctypes.POINTER(ctypes.c_char)), ("size", ctypes.c_size_t)]


def _register() -> ctypes.CDLL:
    if "tensorflow" in sys.modules:
        raise ImportError("import tf_final before tensorflow, or Grappler will see no GPU")
    library = load_library("final_graphs.cc")
    library.Register()
    return library


os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
_LIBRARY = _register()

import tensorflow as tf
from tensorflow.core.protobuf import config_pb2, device_properties_pb2
from tensorflow.python.framework import kernels
from tf_files import choose_step, load

LOCAL = "/job:localhost/replica:0/task:0/device:"
# Grappler's default passes, in its order, and then the folding and merging within each partition.
PASSES = (
    *("pruning", "implementation_selector", "function_optimization", "common_subgraph_elimination"),
    *("constant_folding", "shape_optimization", "arithmetic_optimization", "layout_optimizer"),
    *("remapping", "loop_optimization", "dependency_optimization", "memory_optimization"),
    "partition_optimizer",
)
SENDS, RECEIVES = ("_Send", "_HostSend"), ("_Recv", "_HostRecv")
SWAPS = {"_CopyFromGpuToHost": (False, True), "_CopyFromHostToGpu": (True, False)}
Record = dict[str, Any]


class Refused(Exception):
    """TensorFlow's error."""


@dataclasses.dataclass(frozen=True)
class Target:
    gpus: int = 1
    cpus: int = 1
    soft: bool = False
    capability: str = "7.5"
    memory_gb: float = 15
    off: Sequence[str] = ()
    """Those of PASSES that do not run."""

    def config(self, base: bytes = b"") -> Any:
        config = config_pb2.ConfigProto.FromString(base)
        config.device_count.update(CPU=self.cpus, GPU=self.gpus)
        config.allow_soft_placement |= self.soft
        config.experimental.executor_type = "KEEP"
        rewrites = config.graph_options.rewrite_options
        rewrites.disable_meta_optimizer |= set(self.off) >= set(PASSES[:-1])
        for name in self.off:
            if name == "pruning":
                rewrites.disable_model_pruning = True
            elif name == "partition_optimizer":
                config.graph_options.optimizer_options.opt_level = config_pb2.OptimizerOptions.L0
            else:
                setattr(rewrites, name, "NO_MEM_OPT" if name == "memory_optimization" else "OFF")
        return config

    def card(self) -> Any:
        """A T4's speeds, which only the memory optimizer reads."""
        environment = {"architecture": self.capability, "cuda": "12050", "cudnn": "90300"}
        return device_properties_pb2.DeviceProperties(
            type="GPU",
            vendor="NVIDIA",
            frequency=1590,
            num_cores=40,
            bandwidth=320_000_000,
            memory_size=int(self.memory_gb * 1e9),
            environment=environment,
        )


def call_library(name: str, reply_type: Any, *messages: Any) -> Any:
    data = [message.SerializeToString() for message in messages]
    entry = getattr(_LIBRARY, name)
    entry.restype = _Bytes
    reply = entry(*(_Bytes(ctypes.cast(d, ctypes.POINTER(ctypes.c_char)), len(d)) for d in data))
    text = ctypes.string_at(reply.data, reply.size)
    if text.startswith(b"-"):
        raise Refused(text[1:].decode(errors="replace"))
    return reply_type.FromString(text[1:])


def _partitions(entry: str, target: Target, *messages: Any) -> Sequence[Any]:
    call_library("SetCard", device_properties_pb2.DeviceProperties, target.card())
    return list(call_library(entry, config_pb2.RunMetadata, *messages).partition_graphs)


def _short(device: str) -> str:
    return device.removeprefix(LOCAL)


class Step:
    """The partitions of one graph, seen as a whole. A node's name is unique only on its device."""

    def __init__(self, partitions: Sequence[Any], feeds: Sequence[tuple[str, Any]] = ()) -> None:
        self.partitions, self.feeds = partitions, feeds
        self.nodes = {(n.device, n.name): n for graph in partitions for n in graph.node}
        self.sends = {self._channel(n): n for n in self.nodes.values() if n.op in SENDS}
        self.consumers = collections.defaultdict(list)
        for node in self.nodes.values():
            for name in node.input:
                self.consumers[node.device, name.partition(":")[0]].append(node)

    @staticmethod
    def _channel(node: Any) -> tuple[bytes, ...]:
        return tuple(node.attr[key].s for key in ("tensor_name", "send_device", "recv_device"))

    def source(self, node: Any, index: int = 0) -> tuple[Any, int]:
        """The node and the output that make an input, on whichever device."""
        name, _, port = node.input[index].partition(":")
        producer = self.nodes[node.device, name]
        if producer.op in RECEIVES:
            return self.source(self.sends[self._channel(producer)])
        return producer, int(port or 0)

    def _name(self, node: Any, port: int) -> str:
        fed = node.op == "_Arg" and self.feeds
        return self.feeds[node.attr["index"].i][0] if fed else f"{node.name}:{port}"

    def _shapes(self) -> dict[str, Any]:
        """Output shapes by device and name, inferred with an Identity in place of each transfer."""
        whole = tf.compat.v1.GraphDef(versions={"producer": tf.version.GRAPH_DEF_VERSION})
        functions = {f.signature.name: f for g in self.partitions for f in g.library.function}
        whole.library.function.extend(functions.values())
        for node in self.nodes.values():
            origin = self.sends[self._channel(node)] if node.op in RECEIVES else node
            scope = _short(origin.device).replace(":", "") + "/"
            inputs = [f"^{scope}{i[1:]}" if i[0] == "^" else scope + i for i in origin.input]
            name = f"{_short(node.device).replace(':', '')}/{node.name}"
            copy = whole.node.add(name=name, op=node.op, input=inputs, attr=node.attr)
            if node.op in RECEIVES:
                copy.op = "Identity"
                copy.ClearField("attr")
                copy.attr["T"].type = node.attr["tensor_type"].type
            elif node.op == "_Arg" and self.feeds:
                copy.attr["_output_shapes"].list.shape.append(self.feeds[node.attr["index"].i][1])
        try:
            whole = call_library("InferShapes", tf.compat.v1.GraphDef, whole)
        except Refused:
            return {}
        return {node.name: node.attr["_output_shapes"].list.shape for node in whole.node}

    def transfers(self, prefix: str = "") -> Iterator[Record]:
        """Each edge that sends data, once, even if it is in a loop or in a branch."""
        shapes = self._shapes()
        for node in self.nodes.values():
            if node.op in RECEIVES:
                send, dtype = self.sends[self._channel(node)], node.attr["tensor_type"].type
                in_host = (send.op == "_HostSend", node.op == "_HostRecv")
            elif node.op in SWAPS:
                send, dtype, in_host = node, node.attr["T"].type, SWAPS[node.op]
            else:
                continue
            source, port = self.source(send)
            if source.op == "Const" and source.input and "/ctrl/" in send.input[0] + "/":
                continue  # It stands for a control edge.
            dtype = tf.as_dtype(dtype)
            known = shapes.get(f"{_short(source.device).replace(':', '')}/{source.name}", [])
            dims = [d.size for d in known[port].dim] if port < len(known) else [-1]
            sized = dtype.is_numeric or dtype.is_bool
            sized = sized and min(dims, default=0) >= 0 and not known[port].unknown_rank
            ends = [_short(send.device), _short(node.device)]
            memories = [
                "host" if host or "CPU" in end else end
                for host, end in zip(in_host, ends, strict=True)
            ]
            users = self.consumers[node.device, node.name]
            yield {
                "tensor": prefix + self._name(source, port),
                "op": source.op,
                "dtype": dtype.name,
                "bytes": tf.TensorShape(dims).num_elements() * dtype.size if sized else None,
                "from": ends[0],
                "to": ends[1],
                "from_memory": memories[0],
                "to_memory": memories[1],
                "crosses_bus": memories[0] != memories[1],
                "consumers": [None if n.op == "_Retval" else prefix + n.name for n in users],
            }

    def home(self, node: Any, index: int) -> str:
        """The device of the resource that is an input."""
        source, _ = self.source(node, index)
        forwards = source.op in ("Identity", "Enter", "Switch", "_SwitchN")
        return self.home(source, 0) if forwards else source.device


def walk(step: Step, target: Target, prefix: str = "") -> Iterator[tuple[str, Step]]:
    """The step, and the body of each call that is left in it, with the prefix of their names."""
    yield prefix, step
    for graph in step.partitions:
        for node in graph.node:
            compiled = "_XlaMustCompile" in node.attr and node.attr["_XlaMustCompile"].b
            if node.op.endswith("PartitionedCall") and not compiled:
                body = Step(_open_call(step, node, graph.library, target))
                yield from walk(body, target, f"{prefix}{node.name}/")


def _describe(top: Step, target: Target) -> Record:
    result: Record = {"nodes": [], "transfers": []}
    for prefix, step in walk(top, target):
        result["transfers"] += step.transfers(prefix)
        result["nodes"] += (
            {"name": prefix + node.name, "op": node.op, "device": _short(node.device)}
            for node in step.nodes.values()
            if node.op not in SENDS + RECEIVES
        )
    return result


def _call(name: str, caller: str, arguments: Sequence[str], grappler: Any, eager: bool) -> Any:
    call = tf.compat.v1.NodeDef(op=name, device=caller)
    call.attr["arguments"].list.s.extend(device.encode() for device in arguments)
    for key in ("results", "variables"):
        call.attr[key].list.SetInParent()
    call.attr["f"].func.name = name
    call.attr["grappler"].s = grappler.SerializeToString()
    call.attr["eager"].b = eager
    return call


def _passed_on(dtype: Any, device: str) -> str:
    return LOCAL + "CPU:0" if dtype in (tf.int32, tf.string, tf.resource) else device


def _open_call(step: Step, node: Any, library: Any, target: Target) -> Sequence[Any]:
    arguments = [
        step.home(node, i) if dtype == tf.resource else _passed_on(dtype, node.device)
        for i, dtype in enumerate(map(tf.as_dtype, node.attr["Tin"].list.type))
    ]
    grappler = target.config(node.attr["config_proto"].s)
    call = _call(node.attr["f"].func.name, node.device, arguments, grappler, eager=False)
    call.attr["f"].CopyFrom(node.attr["f"])
    for dtype in map(tf.as_dtype, node.attr["Tout"].list.type):
        device = "" if dtype == tf.resource else _passed_on(dtype, node.device)
        call.attr["results"].list.s.append(device.encode())
    return _partitions("PrepareFunction", target, target.config(), library, call)


def session_partitions(
    graph: Any, feeds: Sequence[str], fetches: Sequence[str], target: Target
) -> Sequence[Any]:
    step = config_pb2.CallableOptions(feed=feeds)
    for name in fetches:
        (step.fetch if ":" in name else step.target).append(name)
    return _partitions("PrepareSession", target, target.config(), graph, step)


def session(
    graph: Any,
    feeds: Sequence[str],
    fetches: Sequence[str],
    target: Target = Target(),
    batch: int = -1,
) -> Record:
    """{"nodes", "transfers"} of a Session's step. A fetch "y:0" is returned, and "y" only run.

    `batch` is the first dimension of the feeds, where it is open. It changes only the bytes.
    """
    nodes, shapes = {node.name: node for node in graph.node}, []
    for name in feeds:
        attributes = nodes[name.partition(":")[0]].attr
        shape = tf.TensorShape(attributes["shape"].shape if "shape" in attributes else None)
        if shape.rank and shape[0] is None and batch > 0:
            shape = tf.TensorShape([batch, *shape[1:]])
        shapes.append((name, shape.as_proto()))
    step = Step(session_partitions(graph, feeds, fetches, target), shapes)
    return _describe(step, target)


def default_arguments(concrete: Any, caller: str) -> list[str]:
    """Tensors and variables are on the caller, if they can be. Tables and iterators are not."""
    registered = kernels.get_registered_kernels_for_op("VarHandleOp").kernel
    on_gpu = [c for k in registered if k.device_type in ("GPU", "DEFAULT") for c in k.constraint]
    types = {tf.as_dtype(t) for c in on_gpu for t in c.allowed_values.list.type}
    movable = {id(v.handle) for v in concrete.variables if v.dtype in types}
    own = concrete.inputs[: len(concrete.inputs) - len(concrete.captured_inputs)]
    return [
        caller if id(x) in movable else _short(_passed_on(x.dtype, caller))
        for x in [*own, *concrete.captured_inputs]
    ]


def function_partitions(
    concrete: Any, target: Target, caller: str, arguments: Sequence[str]
) -> Sequence[Any]:
    library = concrete.graph.as_graph_def().library
    library.function.append(concrete.function_def)
    config, name = target.config(), concrete.function_def.signature.name
    call = _call(name, LOCAL + caller, [LOCAL + device for device in arguments], config, eager=True)
    variables = {id(variable.handle): variable for variable in concrete.variables}
    first = len(arguments) - len(concrete.captured_inputs)
    for index, captured in enumerate(concrete.captured_inputs, first):
        if (variable := variables.get(id(captured))) is not None:
            attributes = call.attr["variables"].list.func.add().attr
            attributes["index"].i = index
            attributes["dtype"].type = variable.dtype.as_datatype_enum
            attributes["shape"].shape.CopyFrom(variable.shape.as_proto())
    return _partitions("PrepareFunction", target, config, library, call)


def function(
    concrete: Any, target: Target = Target(), caller: str = "", arguments: Sequence[str] = ()
) -> Record:
    """{"nodes", "transfers"} of an eager call, given any arguments' devices, captures last."""
    target = dataclasses.replace(target, soft=True)
    caller = caller or ("GPU:0" if target.gpus else "CPU:0")
    arguments = arguments or default_arguments(concrete, caller)
    step = Step(function_partitions(concrete, target, caller, arguments))
    return _describe(step, target)


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--gpus", type=int, default=1)
    parser.add_argument("--soft", action="store_true", help="allow soft placement at the top level")
    parser.add_argument("--capability", default="7.5", help="the GPUs' compute capability")
    parser.add_argument("--batch", type=int, default=-1, help="for the bytes, where it is open")
    parser.add_argument("--fetch", nargs="+", default=[], help="'y:0' is returned, 'y' only run")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("model", type=Path)
    add_options(parser)
    parser.add_argument("--cpus", type=int, default=1)
    parser.add_argument("--signature", default="")
    parser.add_argument("--off", nargs="+", default=[], choices=PASSES, metavar="PASS")
    args = parser.parse_args()
    meta = load(args.model)
    target = Target(args.gpus, args.cpus, args.soft, args.capability, off=args.off)
    feeds, fetches = choose_step(meta, args.fetch, args.signature)
    try:
        result = session(meta.graph_def, feeds, fetches, target, args.batch)
    except Refused as error:
        result = {"error": str(error)}
    print(json.dumps({"tensorflow": tf.__version__, "fetches": fetches} | result, indent=1))
    sys.exit("error" in result)


if __name__ == "__main__":
    main()
