"""Notes which layer wrote each name scope, and which of the user's lines made the layer."""

import contextlib
import functools
import inspect
import os
import re
import sys
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

LINE = "_placelab_line"
KERAS_OWN = re.compile(
    r"keras/src/(layers/\w+/(?!lambda)|losses/|metrics/|optimizers/|.*trainer.py)"
)
# For each graph, the layer and the line behind each of its scopes and of its inner functions'.
_scopes: weakref.WeakKeyDictionary[Any, dict[str, tuple[str, str]]] = weakref.WeakKeyDictionary()
_calling: list[Any] = []


def is_users(file: str) -> bool:
    in_library = any(part in file for part in ("-packages" + os.sep, f"{os.sep}lib{os.sep}python3"))
    return not (in_library or file.startswith(("<", str(Path(__file__).with_name("_")))))


def line_text(file: str, line: int) -> str:
    name = os.fsencode(Path(file).name).decode(errors="replace")
    return f"{name}:{line}"


def users_line() -> str:
    frame: Any = sys._getframe()
    while frame and not is_users(frame.f_code.co_filename):
        # The line that loaded a file did not make its layers.
        if "deserialize" in frame.f_code.co_name:
            return ""
        frame = frame.f_back
    return line_text(frame.f_code.co_filename, frame.f_lineno) if frame else ""


def noting_lines(original: Any) -> Any:
    @functools.wraps(original)
    def init(self: Any, *args: Any, **kwargs: Any) -> None:
        original(self, *args, **kwargs)
        object.__setattr__(self, LINE, users_line())

    # Keras reads a constructor's arguments in a way that does not look through a wrapper.
    vars(init)["__signature__"] = inspect.signature(original)
    return init


def hides_its_parts(keras: Any, layer: Any) -> bool:
    """Nobody wrote the cell of an LSTM, or the projections of an attention layer."""
    return type(layer).__module__.startswith("keras.") and not isinstance(layer, keras.Model)


@contextlib.contextmanager
def calling(keras: Any, layer: Any) -> Iterator[None]:
    if not any(hides_its_parts(keras, outer) for outer in _calling):
        graph = tf.compat.v1.get_default_graph()
        while graph.building_function:
            _scopes.setdefault(graph, {}).setdefault(tf.get_current_name_scope(), named(layer))
            graph = graph.outer_graph
    _calling.append(layer)
    try:
        yield
    finally:
        _calling.pop()


def noting_scopes(keras: Any, original: Any) -> Any:
    @functools.wraps(original)
    @tf.autograph.experimental.do_not_convert  # type: ignore[untyped-decorator]
    def call(self: Any, *args: Any, **kwargs: Any) -> Any:
        if tf.executing_eagerly() or not isinstance(self, keras.layers.Layer):
            return original(self, *args, **kwargs)
        with calling(keras, self):
            return original(self, *args, **kwargs)

    return call


def named(layer: Any) -> tuple[str, str]:
    return layer.name, vars(layer).get(LINE, "")


def written_layers(keras: Any, layer: Any) -> Iterator[Any]:
    """The layer, and those in it that the user made, the outer first."""
    yield layer
    if not hides_its_parts(keras, layer):
        for inner in layer._flatten_layers(include_self=False, recursive=False):
            yield from written_layers(keras, inner)


def written_names(keras: Any, model: Any, inner: Sequence[Any]) -> list[str]:
    """Of the layers that the user made, those that are or that hide any of `inner`."""
    wanted = {id(layer) for layer in inner}
    return [
        layer.name
        for layer in written_layers(keras, model)
        if id(layer) in wanted
        or (hides_its_parts(keras, layer) and wanted & set(map(id, layer._flatten_layers())))
    ]


def is_keras_own(op: Any) -> bool:
    """It was written by one of Keras's layers, losses and the like, and not by the user."""
    for frame in reversed(list(op.traceback)):
        if is_users(frame.filename):
            return False
        if KERAS_OWN.search(frame.filename):
            return True
        if frame.filename.endswith(
            "keras/src/ops/function.py"
        ):  # An op that stands in a functional model.
            return False
    return False


def scopes_of(function: Any) -> list[tuple[str, str, str]]:
    noted = _scopes.get(function.graph, {})
    return [(scope, *layer) for scope, layer in noted.items() if scope]
