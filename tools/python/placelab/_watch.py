"""Runs a script up to its first step."""

import contextlib
import functools
import inspect
import runpy
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import tensorflow as tf

from placelab import _batches, _hooks, _layers
from placelab._errors import Error
from placelab._facts import Note


class Step(NamedTuple):
    model: Any
    examples: Sequence[Any] = ()
    kind: str | None = None
    """Of a Keras step."""
    notes: Sequence[Note] = ()


# It gets the name of the call, the script's line, and what finds the step. Unless that is not the
# call that is waited for, it does not return.
Stop = Callable[[str, str, Callable[[], Step]], None]

STEPS = {
    **{"fit": "train", "train_on_batch": "train", "evaluate": "test", "test_on_batch": "test"},
    **{"predict": "predict", "predict_on_batch": "predict"},
}


def at_keras_call(stop: Stop, name: str, original: Any) -> Any:
    @functools.wraps(original)
    def call(model: Any, *args: Any, **kwargs: Any) -> Any:
        given = inspect.signature(original).bind(model, *args, **kwargs).arguments

        def find() -> Step:
            examples, notes = _batches.first_batch(name, given)
            return Step(model, examples, STEPS[name], notes)

        stop(name, _layers.users_line(), find)
        return original(model, *args, **kwargs)

    return call


def at_function_call(stop: Stop, original: Any) -> Any:
    def call(function: Any, *args: Any, **kwargs: Any) -> Any:
        own = function.python_function
        own = getattr(own, "__wrapped__", own)
        code = getattr(own, "__code__", None)
        is_step = isinstance(own, tf.Module) or (code and _layers.is_users(code.co_filename))
        if tf.executing_eagerly() and (is_step or hasattr(own, "trainable_weights")):
            stop(
                getattr(own, "__name__", type(own).__name__),
                _layers.users_line(),
                lambda: Step(function.get_concrete_function(*args, **kwargs)),
            )
        return original(function, *args, **kwargs)

    return call


@contextlib.contextmanager
def stopping(stop: Stop) -> Iterator[None]:
    kind = next(k for k in type(tf.function(print)).__mro__ if "__call__" in vars(k))
    hooks: list[tuple[Any, Any, str, Callable[[Any], Any]]] = [
        (tf, kind, "__call__", functools.partial(at_function_call, stop)),
    ]
    # TensorFlow has started by now, and would refuse these.
    for name in ("set_intra_op_parallelism_threads", "set_inter_op_parallelism_threads"):
        hooks.append((tf, tf.config.threading, name, lambda _: lambda num_threads: None))
    for library in filter(None, [_hooks.keras_3(), keras_2()]):
        for name in STEPS:
            owner = next(k for k in library.Model.__mro__ if name in vars(k))
            hooks.append((library, owner, name, functools.partial(at_keras_call, stop, name)))
    with contextlib.ExitStack() as stack:
        for hook in hooks:
            stack.enter_context(_hooks.replaced(*hook))
        yield


def keras_2() -> Any:
    try:
        import tf_keras
    except ImportError:
        return None
    return tf_keras


def print_traceback(error: BaseException, script: str) -> None:
    """As Python would have, without the frames that led to the script."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename != script:
        frames = frames.tb_next
    traceback.print_exception(type(error), error, frames)


def run(script: str, arguments: Sequence[str], stop: Stop) -> None:
    """Raises Error if the script fails. If it returns, the script has ended."""
    sys.argv = [script, *arguments]
    sys.path[0] = str(Path(script).resolve().parent)
    with stopping(stop):
        try:
            runpy.run_path(script, run_name="__main__")
        except SystemExit as exit:
            if exit.code:
                raise Error(f"the script exited before its first step, with: {exit.code}") from None
        except Exception as error:
            print_traceback(error, script)
            raise Error("the script failed before its first step") from None
