"""What only live objects show. module.cc reads these by their fields' names."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple


class Note(NamedTuple):
    code: str
    title: str
    fix: str
    gist: str = ""
    """A clause for the verdict."""
    evidence: str = ""
    layers: Sequence[str] = ()
    line: str = ""
    is_warning: bool = True


@dataclasses.dataclass
class Facts:
    kind: str = ""
    path: bytes = b""
    step: str = ""
    optimizer: str = ""
    steps_per_execution: int = 1
    batch: int | None = None
    keras: tuple[int, int] = (0, 0)
    has_own_code: bool = False
    takes_gradients: bool = False
    scales_loss: bool = False
    has_own_optimizer: bool = False
    may_have_lost_xla: bool = False
    memory_limits: list[float] = dataclasses.field(default_factory=list)
    not_examined: list[str] = dataclasses.field(default_factory=list)
    scopes: list[tuple[str, str, str]] = dataclasses.field(default_factory=list)
    """Each name scope or variable, with its layer and the line that made that."""
    keras_int32: list[str] = dataclasses.field(default_factory=list)
    pipeline: list[str] = dataclasses.field(default_factory=list)
    notes: list[Note] = dataclasses.field(default_factory=list)
    under_xla: bytes | None = None
    open_batch: Callable[[], tuple[bytes, int] | None] = lambda: None
    precision: str = ""
    with_precision: Callable[[str], bytes] | None = None
