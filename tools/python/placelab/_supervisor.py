"""The command's side of `watch`. The script runs in processes of its own, which it can seal or end
and still write its answer."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

from placelab import _channel, _processes
from placelab._errors import Error
from placelab._models import Model
from placelab._scratch import finally_also_on_signals, scratch_folder

START = "from placelab._watch import watch_script; watch_script()"


def environment_for(scratch: Path) -> dict[str, str]:
    (scratch / "site").mkdir()
    shutil.copy(Path(__file__).with_name("_site.py"), scratch / "site/sitecustomize.py")
    # A window would wait for ever, and workers that are ended have not leaked anything.
    environment = {"MPLBACKEND": "Agg", **os.environ, _channel.SCRATCH_VARIABLE: str(scratch)}
    warnings = [environment.get("PYTHONWARNINGS"), "ignore:resource_tracker"]
    return environment | {"PYTHONWARNINGS": ",".join(filter(None, warnings))}


def first_step(listener: socket.socket, script: "subprocess.Popen[bytes]") -> Model:
    """From whichever process gets there first."""
    connections: list[Any] = []
    while True:
        status = script.poll()
        ready = wait([listener, *connections], 0.1 if status is None else 0)
        for each in ready:
            if not isinstance(each, Connection):
                connections.append(Connection(listener.accept()[0].detach()))
                continue
            try:
                return _channel.receive(each)
            except EOFError:
                connections.remove(each)
        if status is not None and not ready:
            how = signal.strsignal(-status) if status < 0 else f"status {status}"
            raise Error(f"the script ended before its step ({how})")


def watch(
    script: str, arguments: Sequence[str], flags: dict[str, Any], answer: Callable[[Model], int]
) -> int:
    others = _processes.descendants(os.getpid())  # Such as the shell's, for `> >(tee log)`.
    _processes.adopt_orphans()
    with (
        scratch_folder() as scratch,
        _channel.listen(scratch) as listener,
        finally_also_on_signals(lambda: _processes.end_descendants(but=others)),
    ):
        _channel.Job(script, flags, os.getpid(), others).store(scratch)
        command = [sys.executable, "-c", START, script, *arguments]
        process = subprocess.Popen(command, env=environment_for(scratch), stdout=sys.stderr)
        return answer(first_step(listener, process))
