#!/usr/bin/env python3
"""Write the ops and kernels of the installed TensorFlow as a catalog, for `placelab --catalog`.

It needs no GPU: a CUDA or ROCm build registers its GPU kernels wherever it is imported.
"""

import argparse
import importlib
import inspect
import json
import math
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
os.environ["TF_XLA_FLAGS"] = "--tf_xla_enable_xla_devices"  # For xla_kernels().

import tensorflow as tf
from tensorflow.core.framework import full_type_pb2, op_def_pb2
from tensorflow.python.client import pywrap_tf_session
from tensorflow.python.framework import kernels

Json = dict[str, Any]

API_MODULES = "math nn linalg image random strings signal io sparse bitwise debugging"
HOST_ONLY = {full_type_pb2.TFT_DATASET, full_type_pb2.TFT_MUTEX_LOCK, full_type_pb2.TFT_STRING}
FIELDS = {"string": "s", "int": "i", "float": "f", "bool": "b", "type": "type", "shape": "shape"}


def plain(kind: str, value: Any) -> Any:
    """One value of an attribute, as JSON."""
    if kind == "type":
        return tf.as_dtype(value).name if value else "invalid"
    if kind == "shape":
        return None if value.unknown_rank else [dim.size for dim in value.dim]
    if kind == "float" and not math.isfinite(value):
        return str(value)
    return value.decode(errors="replace") if kind == "string" else value


def attribute(attr: Any) -> Json:
    entry: Json = {"type": attr.type}
    kind = attr.type.removeprefix("list(").removesuffix(")")
    if attr.HasField("default_value") and kind in FIELDS:
        if kind == attr.type:
            entry["default"] = plain(kind, getattr(attr.default_value, FIELDS[kind]))
        else:
            values = getattr(attr.default_value.list, FIELDS[kind])
            entry["default"] = [plain(kind, value) for value in values]
    return entry


def argument(arg: Any) -> str:
    kind = f"{arg.type_list_attr}..." if arg.type_list_attr else arg.type_attr
    count = f"{arg.number_attr}*" if arg.number_attr else ""
    return f"{arg.name}: {'&' * arg.is_ref}{count}{kind or plain('type', arg.type)}"


def signature(op: Any) -> str:
    inputs, outputs = (", ".join(map(argument, args)) for args in (op.input_arg, op.output_arg))
    return f"{op.name}({inputs}){' -> ' * bool(outputs)}{outputs}{'!' * op.is_stateful}"


def contents(full_type: Any) -> str | bool:
    """True if a variant is for the host alone; else the attribute that types what it holds."""
    if full_type.type_id in HOST_ONLY:
        return True
    if full_type.type_id == full_type_pb2.TFT_VAR:
        return str(full_type.s)
    return next(filter(None, map(contents, full_type.args)), False)


def kernel(definition: Any) -> Json:
    where = {
        constraint.name: [
            plain(kind, value)
            for kind, field in FIELDS.items()
            for value in getattr(constraint.allowed_values.list, field)
        ]
        for constraint in definition.constraint
    }
    types = {c.name for c in definition.constraint if c.allowed_values.list.type}
    entry = {
        "device": definition.device_type,
        "types": {name: values for name, values in where.items() if name in types},
        "values": {name: values for name, values in where.items() if name not in types},
        "host": sorted(definition.host_memory_arg),
        "priority": definition.priority,
        "label": definition.label,
    }
    return {key: value for key, value in entry.items() if value}


def merged(entries: list[Json]) -> list[Json]:
    """Join the kernels that differ only in the types that one attribute may have."""
    for attr in sorted({name for entry in entries for name in entry.get("types", {})}):
        joined: dict[str, Json] = {}
        for entry in entries:
            types = entry.get("types", {})
            others = {name: None if name == attr else types[name] for name in types}
            first = joined.setdefault(json.dumps(entry | {"types": others}, sort_keys=True), entry)
            if attr in types:
                first["types"][attr] = sorted({*first["types"][attr], *types[attr]})
        entries = list(joined.values())
    return sorted(entries, key=json.dumps)


def ops_called(function: Any, depth: int = 2) -> Iterator[str]:
    """The names of the generated functions that one of TensorFlow's own calls."""
    function = inspect.unwrap(function)
    if not inspect.isfunction(function):
        return
    if function.__module__.rpartition(".")[2].startswith("gen_"):
        yield function.__name__
        return
    try:
        code = inspect.getsource(function).rpartition('"""')[2]
    except OSError:
        return
    direct = re.findall(r"\bgen_\w+\.(\w+)\(", code)
    yield from direct
    if not direct and depth > 0:
        for name in re.findall(r"\breturn (\w+)\(", code):
            yield from ops_called(function.__globals__.get(name), depth - 1)


def python_names() -> dict[str, list[str]]:
    """By op, in lower case: the public functions that make it, as far as their source shows."""
    names = defaultdict(list)
    for prefix in ["", *API_MODULES.split()]:
        module = getattr(tf, prefix) if prefix else tf
        for name, function in sorted(vars(module).items()):
            called = set(ops_called(function)) if inspect.isfunction(function) else set()
            for op in called if len(called) <= 5 and not name.startswith("_") else ():
                names[op.replace("_", "")].append(".".join(filter(None, ("tf", prefix, name))))
    return names


def registered() -> dict[str, list[Json]]:
    by_op = defaultdict(list)
    for definition in kernels.get_all_registered_kernels().kernel:
        by_op[definition.op].append(kernel(definition))
    return by_op


def xla_kernels(plain_kernels: dict[str, list[Json]]) -> dict[str, list[Json]]:
    """By op. XLA registers its kernels when its devices are made, so `plain_kernels` has none."""
    tf.config.list_logical_devices()
    by_op = defaultdict(list)
    for op, entries in registered().items():
        added = [entry for entry in entries if entry not in plain_kernels[op]]
        # On XLA's own device, what must be a constant is marked as in host memory.
        constants = {arg for e in added if e["device"] == "XLA_CPU" for arg in e.get("host", [])}
        common = {"host": sorted(constants)} if constants else {}
        found = {
            device: merged(
                [e | common | {"device": ""} for e in added if e["device"] == f"XLA_{device}_JIT"]
            )
            for device in ("CPU", "GPU")
        }
        if found["CPU"] == found["GPU"]:
            found = {"DEFAULT": found["CPU"]}
        by_op[op] = [e | {"device": device} for device, own in found.items() for e in own]
    return by_op


def catalog() -> Iterator[tuple[str, Json]]:
    by_op = registered()
    listed = pywrap_tf_session.TF_GetBuffer(pywrap_tf_session.TF_GetAllOpList())
    xla = xla_kernels(by_op)
    names = python_names()
    for op in sorted(op_def_pb2.OpList.FromString(listed).op, key=lambda op: op.name):
        variants = [arg for arg in op.output_arg[:1] if arg.type == tf.variant.as_datatype_enum]
        entry = {
            "signature": signature(op),
            "attrs": {attr.name: attribute(attr) for attr in op.attr},
            "host_only": any(variants) and contents(variants[0].experimental_full_type),
            "python": names.get(op.name.lower()),
            "kernels": merged(by_op[op.name]),
            "xla": xla[op.name],
        }
        yield op.name, {key: value for key, value in entry.items() if value}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument(
        "--load",
        action="append",
        default=[],
        metavar="LIBRARY_OR_MODULE",
        help="first load custom ops, from a .so file or by importing a module",
    )
    args = parser.parse_args()
    for name in args.load:
        if Path(name).is_file():
            tf.load_op_library(str(Path(name).resolve()))
        else:
            importlib.import_module(name)
    cuda, rocm = tf.test.is_built_with_cuda(), tf.test.is_built_with_rocm()
    build = "CUDA" if cuda else "ROCm" if rocm else "CPU"
    head = json.dumps({"format": 1, "tensorflow": tf.__version__, "build": build})
    # An op to a line, so that two catalogs can be compared with diff.
    lines = (
        f"{json.dumps(name)}:{json.dumps(op, separators=(',', ':'))}" for name, op in catalog()
    )
    partial = args.output.with_name(f"{args.output.name}.{os.getpid()}.partial")
    try:
        partial.write_text(head[:-1] + ', "ops": {\n' + ",\n".join(lines) + "\n}}\n")
        partial.replace(args.output)
    finally:
        partial.unlink(missing_ok=True)


if __name__ == "__main__":
    main()
