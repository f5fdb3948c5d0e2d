import functools
import html
import json
from collections.abc import Iterator, KeysView, Sequence
from typing import Any

from placelab import _core

Record = dict[str, Any]


class Result:
    """What a command found. It prints as on the command line, and shows as a page in a notebook.

    `result[key]` is a field of the command's JSON, and `key in result` tells if it is there.
    Those values, and the lists of records, are the result's own; `to_dict` gives a copy.
    """

    def __init__(
        self,
        report: _core.Report | _core.Fit | _core.KernelListing | _core.Diagnosis,
        model: bytes | None = None,
        verbose: bool = False,
        failing: Sequence[str] = (),
    ) -> None:
        self._failing = failing
        self._verbose = verbose
        self._report = report
        self.placed: bool = not isinstance(report, _core.Report | _core.Fit) or report.placed
        self.runs: bool = not isinstance(report, _core.Report | _core.Fit) or report.runs
        """False if it is not placed, or will fail all the same."""
        self.model = model
        """After fix or optimize on a graph in memory: its bytes, with the changes."""

    @functools.cached_property
    def _fields(self) -> Record:
        return self.to_dict()

    def to_dict(self) -> Record:
        """The whole JSON, as plain values of the caller's own."""
        return dict(json.loads(self._report.json()))

    def __getitem__(self, key: str) -> Any:
        return self._fields[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def keys(self) -> KeysView[str]:
        return self._fields.keys()

    def _records(self, key: str) -> list[Record]:
        records: list[Record] = self._fields.get(key, [])
        return records

    @property
    def verdict(self) -> str:
        return str(self._fields.get("verdict", ""))

    @property
    def cause(self) -> str:
        """After diagnose: the kind of fault, or "none", or "unknown"."""
        return str(self._fields.get("cause", ""))

    @property
    def findings(self) -> list[Record]:
        """The worst first."""
        return self._records("findings")

    @property
    def nodes(self) -> list[Record]:
        return self._records("nodes")

    @property
    def cards(self) -> list[Record]:
        """After fit: one for each card and precision, the fastest first."""
        return self._records("cards")

    @property
    def copies(self) -> list[Record]:
        return self._records("copies")

    @property
    def problems(self) -> list[Record]:
        return self._records("problems")

    def __repr__(self) -> str:
        return self._report.text(self._verbose).rstrip()

    def _repr_html_(self) -> str:
        if not isinstance(self._report, _core.Report):
            return f"<pre>{html.escape(repr(self))}</pre>"
        # A frame keeps the page's script and styles apart from the notebook's.
        page = html.escape(self._report.html())
        return (
            f'<iframe sandbox="allow-scripts" srcdoc="{page}" width="100%" height="600"></iframe>'
        )
