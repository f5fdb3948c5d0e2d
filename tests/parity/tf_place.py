#!/usr/bin/env python3
"""Print, as JSON, where TensorFlow's own placer puts each node of a graph. Needs no GPU.

    tf_place.py MODEL [--gpus N] [--cpus N] [--soft]

The top level is placed as a default Session does; then each call's body as tf.function does,
under the call's name. This is before Grappler. Exits 1 if TensorFlow refuses the graph.
It trusts its input: a recursive function hangs it.

MODEL is a GraphDef (.pb, .pbtxt), a MetaGraphDef (.meta) or a SavedModel folder.
Needs g++ and a CUDA build of TensorFlow (on Linux, `pip install tensorflow`): a CPU-only
build registers few GPU kernels, so its answers differ from a GPU machine's.
"""

import argparse
import ctypes
import functools
import json
import os
import sys
from pathlib import Path
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

import tensorflow as tf
import tf_files
from tf_build import load_library

LOCAL = "/job:localhost/replica:0/task:0/device:"


@functools.cache
def _library() -> ctypes.CDLL:
    library = load_library("stand_in_gpus.cc")
    library.PlaceSession.restype = library.PlaceFunction.restype = ctypes.c_char_p
    return library


def load(path: Path) -> Any:
    """Return the GraphDef that a model file or folder holds."""
    return tf_files.load(path).graph_def


def _parse(reply: bytes) -> dict[str, Any]:
    verdict, rest = reply.decode(errors="replace").split("\t", 1)
    if verdict == "ERROR":
        return {"error": rest}
    seconds, *rows = rest.splitlines()
    fields = (row.split("\t") for row in rows)
    nodes = [{"name": name, "op": op, "device": device} for name, op, device in fields]
    return {"seconds": float(seconds), "nodes": nodes}


def place(graph: Any, gpus: int = 1, cpus: int = 1, soft: bool = False) -> dict[str, Any]:
    """Place a GraphDef: {"nodes", "seconds" to parse and place the top level} or {"error"}."""
    data = graph.SerializeToString()
    return _parse(_library().PlaceSession(data, len(data), max(cpus, 1), gpus, int(soft)))


def place_function(
    function: Any, arguments: list[str], caller: str = "GPU:0", gpus: int = 1, cpus: int = 1
) -> dict[str, Any]:
    """Place a concrete function called on `caller`, given a device per argument, captures last.

    TensorFlow counts int32 and string arguments as on "CPU:0".
    """
    library = function.graph.as_graph_def().library
    library.function.append(function.function_def)
    data = library.SerializeToString()
    devices = ",".join(LOCAL + device for device in arguments)
    names = (
        text.encode() for text in (function.function_def.signature.name, devices, LOCAL + caller)
    )
    return _parse(_library().PlaceFunction(data, len(data), max(cpus, 1), gpus, *names))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("model", type=Path)
    parser.add_argument("--gpus", type=int, default=1)
    parser.add_argument("--cpus", type=int, default=1)
    parser.add_argument("--soft", action="store_true", help="allow soft placement at the top level")
    args = parser.parse_args()
    if args.gpus and not tf.test.is_built_with_cuda():
        parser.error("this TensorFlow is a CPU-only build; only --gpus 0 gives true answers")
    result = place(load(args.model), args.gpus, args.cpus, args.soft)
    print(json.dumps({"tensorflow": tf.__version__} | result, indent=1))
    sys.exit("error" in result)


if __name__ == "__main__":
    main()
