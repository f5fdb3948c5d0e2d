"""Reads a model file, and chooses its step."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf
from google.protobuf import text_format
from tensorflow.core.protobuf import saved_model_pb2


def load(path: Path) -> Any:
    """A model file or folder, as a MetaGraphDef."""
    if path.is_dir():
        path = max(path.glob("**/saved_model.pb"))
    data = path.read_bytes()
    if path.name == "saved_model.pb":
        return saved_model_pb2.SavedModel.FromString(data).meta_graphs[0]
    if path.suffix == ".meta":
        return tf.compat.v1.MetaGraphDef.FromString(data)
    meta = tf.compat.v1.MetaGraphDef()
    if path.suffix == ".pbtxt":
        text_format.Parse(data.decode(), meta.graph_def)
    else:
        meta.graph_def.ParseFromString(data)
    return meta


def choose_step(
    meta: Any, fetches: Sequence[str] = (), key: str = ""
) -> tuple[list[str], list[str]]:
    """The feeds, and the fetches given, or a signature's, or the train_op, or the last nodes."""
    nodes = {node.name: node for node in meta.graph_def.node}
    inputs = {name: [i.lstrip("^").partition(":")[0] for i in n.input] for name, n in nodes.items()}
    signatures = sorted(name for name in meta.signature_def if not name.startswith("__"))
    feeds: list[str] = []
    if not fetches and signatures:
        default = "serving_default" if "serving_default" in signatures else signatures[0]
        signature = meta.signature_def[key or default]
        feeds = [tensor.name for tensor in signature.inputs.values()]
        fetches = [tensor.name for tensor in signature.outputs.values()]
    fetches = fetches or meta.collection_def["train_op"].node_list.value
    fetches = fetches or list(nodes.keys() - {name for names in inputs.values() for name in names})
    pending, seen = [f.partition(":")[0] for f in fetches], {f.partition(":")[0] for f in feeds}
    while pending:
        if (name := pending.pop()) not in seen:
            seen.add(name)
            pending += inputs[name]
            feeds += [f"{name}:0"] * (nodes[name].op == "Placeholder")
    return sorted(set(feeds)), sorted(set(fetches))
