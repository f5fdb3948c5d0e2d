"""Print, as JSON, whether XLA can compile a step, and which ops stop it. Needs no GPU, nor weights.

    tf_xla.py MODEL [--device CPU] [--batch N] [--signature NAME] [--fetch NODE...]
    tf_xla.py --kernels [--device CPU]

A MODEL is a file, or `keras:NAME` from keras_steps.py; from Python, `function()` takes a concrete
function. TensorFlow lowers the step to HLO with that device's kernels, as jit_compile=True does.
XLA's own back end is not run. Exits 1 if the step does not compile. It needs g++, and compiles
once.
"""

import argparse
import collections
import copy
import ctypes
import functools
import json
import os
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

import tensorflow as tf
from tensorflow.python.framework import graph_util_impl
from tensorflow.python.framework import kernels as registry
from tf_build import load_library
from tf_files import choose_step, load

Record = dict[str, Any]
NO_KERNEL = re.compile(
    r"No registered '(\w+)' OpKernel for \w+ devices compatible with node {{node (\S+)}}"
)
NOT_CONSTANT = re.compile(r"node `(\S+)` with op (\w+) must be a compile-time constant")
RESOURCES = ("VarHandleOp", "HashTableV2", "MutableHashTableV2", "IteratorV2")

_LIBRARY = load_library("xla_lowering.cc")
_LIBRARY.Lower.restype = ctypes.c_char_p


@functools.cache
def kernels(device: str = "GPU") -> Record:
    """For each op that has kernels, the types that each of them allows, by attribute."""
    _LIBRARY.RegisterKernels()
    found = collections.defaultdict(list)
    for kernel in registry.get_all_registered_kernels().kernel:
        if kernel.device_type == f"XLA_{device}_JIT":
            types = {c.name: c.allowed_values.list.type for c in kernel.constraint}
            names = {key: sorted(tf.as_dtype(t).name for t in types[key]) for key in sorted(types)}
            found[kernel.op].append(names)
    return dict(sorted(found.items()))


def _ops(library: Any, entry: str) -> set[str]:
    """Those of a function, and of all that it calls."""
    bodies = {each.signature.name: each.node_def for each in library.function}
    pending, seen = [entry], set()
    while pending:
        if (name := pending.pop()) not in seen:
            seen.add(name)
            for node in bodies.get(name, ()):
                called = (f for value in node.attr.values() for f in (value.func, *value.list.func))
                pending += [node.op, *(f.name for f in called if f.name)]
    return seen - bodies.keys()


def _lower(concrete: Any, variables: Mapping[int, Any], device: str, batch: int) -> Record:
    """`variables` has, by argument, something with the dtype and shape of each variable."""
    library = concrete.graph.as_graph_def().library
    library.function.append(concrete.function_def)
    call = tf.compat.v1.NodeDef(op=concrete.function_def.signature.name, device=f"XLA_{device}_JIT")
    call.attr["arguments"].list.SetInParent()
    for index, tensor in enumerate(concrete.inputs):
        is_resource = tensor.dtype == tf.resource
        like = variables.get(index, tf.TensorSpec([])) if is_resource else tensor
        argument = call.attr["arguments"].list.func.add().attr
        argument["variable"].b = is_resource  # A table too: its ops then stop the step.
        value = argument["value"].tensor
        if like.dtype.is_numeric:
            value.CopyFrom(tf.make_tensor_proto(1, like.dtype))
        value.dtype = like.dtype.as_datatype_enum
        for size in like.shape if like.shape.rank else []:
            value.tensor_shape.dim.add(size=batch if size is None else size)
    first, second = library.SerializeToString(), call.SerializeToString()
    reply = _LIBRARY.Lower(first, len(first), second, len(second)).decode(errors="replace")
    constants, _, error = reply.partition("\n")
    stops = [{"node": n, "op": op, "why": "no kernel"} for op, n in NO_KERNEL.findall(error)]
    stops += [{"node": n, "op": op, "why": "not constant"} for n, op in NOT_CONSTANT.findall(error)]
    lacking = _ops(library, call.op) - kernels(device).keys()
    return {
        "device": device,
        "compiles": not error,
        "stops": stops,
        "ops_without_kernels": sorted(lacking - {"Placeholder"}),
        "recompiles_for": [concrete.inputs[int(index)].op.name for index in constants.split()],
        "error": error or None,
    }


def function(concrete: Any, device: str = "GPU", batch: int = 1) -> Record:
    """The verdict, whatever the function's own jit_compile. `batch` fills each open dimension."""
    by_handle = {id(variable.handle): variable for variable in concrete.variables}
    first = len(concrete.inputs) - len(concrete.captured_inputs)
    captured = enumerate(map(id, concrete.captured_inputs), first)
    variables = {index: by_handle[key] for index, key in captured if key in by_handle}
    return _lower(concrete, variables, device, batch)


def session(
    graph: Any, feeds: Sequence[str], fetches: Sequence[str], device: str = "GPU", batch: int = 1
) -> Record:
    """The verdict on a GraphDef's step, as a function of its feeds and its resources."""
    with tf.Graph().as_default():
        fed = tf.import_graph_def(graph, return_elements=list(feeds), name="")
    specs = {x.name: tf.TensorSpec(x.shape, x.dtype, x.op.name) for x in fed}
    graph, variables = copy.deepcopy(graph), {}
    for node in graph.node:
        node.device, name = "", f"{node.name}:0"
        node.attr.pop("_class", None)
        if node.op in RESOURCES and name not in specs:
            if node.op == "VarHandleOp":
                shape, dtype = node.attr["shape"].shape, node.attr["dtype"].type
                variables[name] = tf.TensorSpec(shape, dtype)
            specs[name] = tf.TensorSpec([], tf.resource, node.name)
        if name in specs:
            node.CopyFrom(tf.compat.v1.NodeDef(name=node.name, op="Placeholder"))
            node.attr["dtype"].type = specs[name].dtype.as_datatype_enum
    graph = graph_util_impl.extract_sub_graph(graph, [name.partition(":")[0] for name in fetches])
    specs = {name: specs[name] for node in graph.node if (name := f"{node.name}:0") in specs}

    def step(*inputs: Any) -> Any:
        results = tf.import_graph_def(
            graph, dict(zip(specs, inputs, strict=True)), list(fetches), name=""
        )
        with tf.control_dependencies(results):
            return [tf.constant(0), *filter(tf.is_tensor, results)]

    concrete = tf.function(step, autograph=False).get_concrete_function(*specs.values())
    by_index = {index: variables[name] for index, name in enumerate(specs) if name in variables}
    return _lower(concrete, by_index, device, batch)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    subject = parser.add_mutually_exclusive_group(required=True)
    subject.add_argument("model", nargs="?")
    subject.add_argument(
        "--kernels", action="store_true", help="list the ops and types that XLA has"
    )
    parser.add_argument("--device", default="GPU", choices=("GPU", "CPU"))
    parser.add_argument("--batch", type=int, default=1, help="each open dimension of the inputs")
    parser.add_argument("--signature", default="")
    parser.add_argument("--fetch", nargs="+", default=[], help="'y:0' is returned, 'y' only run")
    parser.add_argument(
        "--sees-gpu", action="store_true", help="Keras traces as it does beside a GPU"
    )
    args = parser.parse_args()
    if args.kernels:
        result = {"device": f"XLA_{args.device}_JIT", "ops": kernels(args.device)}
    elif args.model.startswith("keras:"):
        import keras_steps

        result = function(keras_steps.trace(args.model[6:], args.sees_gpu, args.batch), args.device)
    else:
        meta = load(Path(args.model))
        feeds, fetches = choose_step(meta, args.fetch, args.signature)
        result = session(meta.graph_def, feeds, fetches, args.device, args.batch)
    print(json.dumps({"tensorflow": tf.__version__} | result, indent=1))
    sys.exit(not result.get("compiles", True))


if __name__ == "__main__":
    main()
