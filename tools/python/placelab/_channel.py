"""What a watched script and the command that watches it say to each other."""

import contextlib
import os
import pickle
import socket
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from placelab._errors import Error
from placelab._models import Model

SCRATCH_VARIABLE = "PLACELAB_WATCH"


class Job(NamedTuple):
    script: str
    flags: dict[str, Any]
    command_id: int
    """Of the command's process."""
    others: list[int]
    """Its children from before the script."""

    def store(self, scratch: Path) -> None:
        (scratch / "job").write_bytes(pickle.dumps(self))

    @staticmethod
    def load(scratch: Path) -> "Job":
        job: Job = pickle.loads((scratch / "job").read_bytes())
        return job


@contextlib.contextmanager
def _address(scratch: Path) -> Iterator[str]:
    """The folder is the user's alone. Its own path may be too long for an address."""
    folder = os.open(scratch, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{folder}/socket"
    finally:
        os.close(folder)


def listen(scratch: Path) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    with _address(scratch) as address:
        listener.bind(address)
    listener.listen()
    return listener


def connect(scratch: Path) -> Connection:
    with socket.socket(socket.AF_UNIX) as end, _address(scratch) as address:
        end.settimeout(None)  # Whatever default the script has set.
        end.connect(address)
        return Connection(end.detach())


def send(connection: Connection, outcome: Model | str) -> NoReturn:
    """Gives a step, or why there is none. It then traces again when asked, until it is ended."""
    try:
        facts: Any = None
        if isinstance(outcome, Model):
            facts = outcome.options["facts"]
            outcome = Model(outcome.data, False, {**outcome.options, "facts": facts.plain()})
        connection.send(outcome)
        while True:
            variant = connection.recv()
            try:
                connection.send(facts.trace_again(*variant))
            except Exception as error:  # Keras raises all kinds.
                connection.send(Error(str(error)))
    finally:
        # The script must not go on, not even to its own `finally`.
        os._exit(1)


def receive(connection: Connection) -> Model:
    """Raises Error if there is no step, and EOFError if the process has ended without a word."""
    outcome = connection.recv()
    if isinstance(outcome, str):
        raise Error(outcome)

    def trace_again(*variant: Any) -> Any:
        connection.send(variant)
        if isinstance(answer := connection.recv(), Error):
            raise answer
        return answer

    assert isinstance(outcome, Model)
    outcome.options["facts"].trace_again = trace_again
    return outcome
