"""Turns whatever a user has in hand into a path or bytes."""

import os
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from placelab._errors import Error


class Model(NamedTuple):
    data: bytes
    is_path: bool
    entry: str = ""
    """For a function, the node that calls it."""


def serialize(model: Any) -> tuple[bytes, bool]:
    """A graph's bytes, or its path and True."""
    if isinstance(model, str | os.PathLike):
        if b"\0" in os.fsencode(model):
            raise Error("a path cannot have a null character")
        return os.fsencode(model), True
    if isinstance(model, bytes | bytearray | memoryview):
        return bytes(model), False
    if hasattr(model, "as_graph_def"):
        model = model.as_graph_def(add_shapes=True)
    if not hasattr(model, "SerializeToString"):
        raise TypeError(f"a {type(model).__name__} is not a path, a graph or a GraphDef")
    return model.SerializeToString(), False


def load_keras(path: Any) -> Any:
    os.environ.setdefault("KERAS_BACKEND", "tensorflow")
    try:
        import keras
    except ImportError:
        return path  # The reader names the file for what it is.
    try:
        return keras.saving.load_model(path)
    except (ValueError, OSError, KeyError, TypeError) as error:
        raise Error(f"Keras cannot load {os.fspath(path)!r}: {error}") from error


def prepare(model: Any, examples: Sequence[Any], training: bool) -> Model:
    if isinstance(model, str | os.PathLike) and os.fsdecode(model).endswith(".keras"):
        model = load_keras(model)
    # Whoever has such an object has imported TensorFlow.
    if callable(model) and ("tensorflow" in sys.modules or "keras" in sys.modules):
        from placelab import _functions

        graph, entry = _functions.as_call(_functions.trace(model, examples, training))
        return Model(graph.SerializeToString(), False, entry)
    if examples or training:
        raise TypeError("example inputs and training=True are for a function or a Keras model")
    return Model(*serialize(model))
