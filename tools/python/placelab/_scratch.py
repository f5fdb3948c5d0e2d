"""Clean-ups that happen however the process is told to end."""

import contextlib
import os
import shutil
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

ENDINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGPIPE)
_pending: list[tuple[int, Callable[[], None]]] = []


def _end(number: int, _frame: object) -> None:
    for owner, clean_up in reversed(_pending):
        if owner == os.getpid():  # A fork inherits the list.
            clean_up()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)


@contextlib.contextmanager
def finally_also_on_signals(clean_up: Callable[[], None]) -> Iterator[None]:
    """`clean_up` may be called twice. A program's own handlers stay as they are."""
    is_main = threading.current_thread() is threading.main_thread()
    fatal = [each for each in ENDINGS if is_main and signal.getsignal(each) == signal.SIG_DFL]
    _pending.append(entry := (os.getpid(), clean_up))
    for number in fatal:
        signal.signal(number, _end)
    try:
        yield
    finally:
        clean_up()
        _pending.remove(entry)
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(prefix="placelab-")).resolve()
    with finally_also_on_signals(lambda: shutil.rmtree(folder, ignore_errors=True)):
        yield folder
