"""Runs a script up to its first step."""

import contextlib
import functools
import inspect
import os
import runpy
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NoReturn

import tensorflow as tf
from tensorflow.python.eager import context

from placelab import _hooks, _layers
from placelab._errors import Error

# It gets what would run, its examples, and the kind of a Keras step.
Stop = Callable[[Any, Sequence[Any], str | None], NoReturn]

STEPS = {
    **{"fit": "train", "train_on_batch": "train", "evaluate": "test", "test_on_batch": "test"},
    **{"predict": "predict", "predict_on_batch": "predict"},
}
KERAS_BATCH = 32
VISIBLE_AT_FIRST = os.environ.get("CUDA_VISIBLE_DEVICES")
_script = SimpleNamespace(hides_gpus=False)


def noting_hiding(original: Any) -> Any:
    def set_visible(self: Any, devices: Any, device_type: str | None = None) -> Any:
        given = devices if isinstance(devices, list) else [devices]
        if device_type in (None, "GPU"):
            _script.hides_gpus = not any(device.device_type == "GPU" for device in given)
        return original(self, devices, device_type)

    return set_visible


def check_machine(gpus: int) -> None:
    """Raises Error if the script has asked for another machine than the one it was shown."""
    if (backend := os.environ.get("KERAS_BACKEND", "tensorflow")) != "tensorflow":
        raise Error(f"the script runs Keras on {backend}, and placelab knows only TensorFlow")
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if gpus and (_script.hides_gpus or (visible != VISIBLE_AT_FIRST and visible in ("", "-1"))):
        raise Error(
            "the script hides the GPUs, so it runs on the CPU. For that step, give --gpus 0"
        )


def first_batch(name: str, given: dict[str, Any]) -> list[Any]:
    x = given.get("x")
    if isinstance(x, tf.distribute.DistributedDataset):
        x = x._original_dataset
    if isinstance(x, tf.data.Dataset):
        return [x]
    is_loader = any(kind.__name__ in ("PyDataset", "Sequence") for kind in type(x).__mro__)
    if is_loader or isinstance(x, Iterator):
        batch = x[0] if is_loader else next(x)  # type: ignore[index, arg-type]
        return list(batch) if isinstance(batch, tuple) else [batch]
    data = [given[key] for key in ("x", "y", "sample_weight") if given.get(key) is not None]
    size = None if name.endswith("batch") else given.get("batch_size") or KERAS_BATCH

    def spec(array: Any) -> Any:
        array = array if tf.is_tensor(array) else tf.constant(array[:size])
        return array[:size] if not isinstance(array, tf.SparseTensor) else array

    def specs(part: Any) -> Any:
        is_plain_list = isinstance(part, list) and not hasattr(tf.nest.flatten(part)[0], "shape")
        return spec(part) if is_plain_list else tf.nest.map_structure(spec, part)

    return [specs(part) for part in data]


def at_keras_call(stop: Stop, name: str, original: Any) -> Any:
    @functools.wraps(original)
    def call(model: Any, *args: Any, **kwargs: Any) -> NoReturn:
        given = inspect.signature(original).bind(model, *args, **kwargs).arguments
        examples = first_batch(name, given)
        stop(model, examples, STEPS[name])

    return call


def at_function_call(stop: Stop, original: Any) -> Any:
    def call(function: Any, *args: Any, **kwargs: Any) -> Any:
        own = function.python_function
        own = getattr(own, "__wrapped__", own)
        code = getattr(own, "__code__", None)
        is_step = isinstance(own, tf.Module) or (code and _layers.is_users(code.co_filename))
        if tf.executing_eagerly() and (is_step or hasattr(own, "trainable_weights")):
            stop(function.get_concrete_function(*args, **kwargs), [], None)
        return original(function, *args, **kwargs)

    return call


@contextlib.contextmanager
def stopping(stop: Stop) -> Iterator[None]:
    kind = next(k for k in type(tf.function(print)).__mro__ if "__call__" in vars(k))
    hooks: list[tuple[Any, Any, str, Callable[[Any], Any]]] = [
        (tf, kind, "__call__", functools.partial(at_function_call, stop)),
        (tf, context.Context, "set_visible_devices", noting_hiding),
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


def run(script: str, arguments: Sequence[str], stop: Stop) -> NoReturn:
    """Raises Error if the script ends, or fails, before a step."""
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
    raise Error(
        "the script ended without calling fit, evaluate, predict or a tf.function of its own"
    )
