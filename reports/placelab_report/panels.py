"""Sorts a sweep's points into panels and lines, and finds where one line overtakes another."""

import math
from dataclasses import dataclass

from .results import Point, Sweep
from .units import bytes_text, count_text


@dataclass(frozen=True)
class Line:
    series: str
    source: str
    points: list[Point]  # By size, without the failed ones.

    @property
    def times(self) -> dict[float, float]:
        return {point.x: point.time_us for point in self.points if point.time_us is not None}


@dataclass(frozen=True)
class Panel:
    variant: str
    mode: str
    x_label: str
    baseline: Line | None
    lines: list[Line]

    def size_text(self, x: float) -> str:
        return bytes_text(x) if self.x_label == "bytes" else count_text(x)

    def mark(self, line: Line) -> tuple[float, float] | None:
        """Where more replicas stop paying, or else where the line overtakes the baseline."""
        if self.x_label == "replicas":
            return min(line.times.items(), key=lambda point: point[1])
        found = crossover(self.baseline, line) if self.baseline and self.verdict(line) else None
        return found if found and found[0] > min(line.times) else None

    def verdict(self, line: Line) -> str:
        """When the line is fastest, or faster than the baseline, in a few words."""
        if self.x_label == "replicas":
            return f"fastest on {min(line.times, key=lambda x: line.times[x]):g}"
        shared = sorted(line.times.keys() & self.baseline.times.keys()) if self.baseline else []
        # A measurement beside a modelled baseline shows only how good the model is.
        if not shared or self.baseline is None or line.source == "measured" != self.baseline.source:
            return ""
        found = crossover(self.baseline, line)
        if found is not None:
            return (
                "always faster"
                if found[0] == shared[0]
                else f"faster from {self.size_text(found[0])}"
            )
        if any(line.times[x] < self.baseline.times[x] for x in shared):
            return "faster only at some sizes"
        return "never faster" + (", with copies" if self.mode == "with copies" else "")


def crossover(baseline: Line, line: Line) -> tuple[float, float] | None:
    """The size and time from which `line` stays the faster, interpolated on log-log axes."""
    sizes = sorted(baseline.times.keys() & line.times.keys())
    lead = [math.log(baseline.times[x] / line.times[x]) for x in sizes]
    behind = [i for i, ahead in enumerate(lead) if ahead <= 0]
    if not sizes or lead[-1] <= 0:
        return None
    if not behind:
        return sizes[0], line.times[sizes[0]]
    i = behind[-1]
    share = lead[i] / (lead[i] - lead[i + 1])
    before, after = sizes[i], sizes[i + 1]
    return (
        before * (after / before) ** share,
        line.times[before] * (line.times[after] / line.times[before]) ** share,
    )


def _lines(points: list[Point]) -> list[Line]:
    grouped: dict[tuple[str, str], list[Point]] = {}
    for point in sorted(points, key=lambda point: point.x):
        if point.error is None:
            grouped.setdefault((point.series, point.source), []).append(point)
    return [Line(series, source, members) for (series, source), members in grouped.items()]


def panels(sweep: Sweep) -> list[Panel]:
    found = []
    for variant in dict.fromkeys(point.variant for point in sweep.points):
        points = [point for point in sweep.points if point.variant == variant]
        baseline = next(iter(_lines([point for point in points if point.mode is None])), None)
        for mode in dict.fromkeys(point.mode for point in points if point.mode is not None) or [""]:
            lines = _lines([point for point in points if point.mode == mode])
            if baseline or lines:
                found.append(Panel(variant, mode, sweep.x_label, baseline, lines))
    return found
