import contextlib
import operator
import os
from collections.abc import Iterator

from placelab._errors import Error

MAX_GPUS = 1024
_entered: list[int] = []


def entered_gpus() -> int | None:
    """Of the innermost target, if there is one."""
    return _entered[-1] if _entered else None


@contextlib.contextmanager
def target(gpus: int = 1) -> Iterator[None]:
    """Make Keras and TensorFlow build, compile and trace as on a machine with this many GPUs.

    It holds for the whole process, and is undone on leaving. What is built inside is for placelab
    to look at: it may need a GPU to run.
    """
    if not 0 <= operator.index(gpus) <= MAX_GPUS:
        raise Error(f"there can be 0 to {MAX_GPUS} GPUs, not {gpus}")
    os.environ.setdefault("KERAS_BACKEND", "tensorflow")
    from placelab import _hooks

    with _hooks.seeing(gpus):
        _entered.append(gpus)
        try:
            yield
        finally:
            _entered.pop()
