"""Turns whatever a user has in hand into a path or bytes."""

import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from placelab._errors import Error
from placelab._target import target


class Model(NamedTuple):
    data: bytes
    is_path: bool
    entry: str = ""
    """For a function, the node that calls it."""
    options: Mapping[str, Any] = {}
    """What this process and the live model say of the step."""
    lost_auto: bool = False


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


def traced(
    model: Any, examples: Sequence[Any], step: str | None, gpus: int, xla: bool | None
) -> Model:
    import tensorflow as tf

    from placelab import _functions, _hooks, _keras

    options: dict[str, Any] = {
        "strict": not tf.config.get_soft_device_placement(),
        "deterministic": _hooks.is_deterministic(),
    }
    lost_auto = False
    with target(gpus):
        if keras := _keras.library_of(model):
            function, notes, lost_auto = _keras.trace(
                keras, model, examples, step or "predict", gpus, xla
            )
            options["keras_warnings"] = notes
        elif step:
            raise TypeError("training=True and step= are for a Keras model")
        else:
            function = _functions.trace(model, examples)
    graph, entry = _functions.as_call(function)
    return Model(graph.SerializeToString(), False, entry, options, lost_auto)


def prepare(
    model: Any, examples: Sequence[Any], step: str | None, gpus: int, xla: bool | None
) -> Model:
    if isinstance(model, str | os.PathLike) and os.fsdecode(model).endswith(".keras"):
        model = load_keras(model)
    # Whoever has such an object has imported TensorFlow.
    if callable(model) and ("tensorflow" in sys.modules or "keras" in sys.modules):
        return traced(model, examples, step, gpus, xla)
    if examples or step:
        raise TypeError("example inputs and training=True are for a function or a Keras model")
    return Model(*serialize(model))
