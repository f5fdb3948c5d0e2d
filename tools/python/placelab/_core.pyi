from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias, overload

from numpy.typing import ArrayLike, NDArray

version: str
Feeds: TypeAlias = Mapping[Any, ArrayLike] | None

class Named(Protocol):
    @property
    def name(self) -> str: ...

class Report:
    @property
    def placed(self) -> bool: ...
    @property
    def runs(self) -> bool: ...
    @property
    def passes_baseline(self) -> bool: ...
    def text(self, verbose: bool, /) -> str: ...
    def json(self) -> str: ...
    def html(self) -> str: ...
    def misplaced(self, expected: Sequence[tuple[str, str]], /) -> list[str]: ...

class KernelListing:
    def text(self, verbose: bool, /) -> str: ...
    def json(self) -> str: ...

class Session:
    def __init__(
        self,
        model: bytes,
        is_path: bool,
        virtual_gpus: int,
        gpus: int | None,
        policy: str,
        soft: bool,
        machine: str,
        fuse: bool,
        /,
    ) -> None: ...
    # An op without outputs gives None, which callers need not check for.
    @overload
    def run(
        self, fetches: str | Named, feeds: Feeds = None, *, feed_dict: Feeds = None
    ) -> NDArray[Any] | Any: ...
    @overload
    def run(
        self, fetches: list[Any] | tuple[Any, ...], feeds: Feeds = None, *, feed_dict: Feeds = None
    ) -> list[NDArray[Any] | Any]: ...
    def close(self) -> None: ...

def run(
    name: str, model: bytes, is_path: bool, options: dict[str, Any], /
) -> tuple[Report, bytes | None]: ...
def ops(
    op: str, dtype: str, on: str, not_on: str, tensorflow: str, catalog: str, /
) -> KernelListing: ...
def printable(text: bytes, /) -> str: ...
def main(arguments: Sequence[bytes], handler: Callable[..., int | None], /) -> int: ...
