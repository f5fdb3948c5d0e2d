#!/usr/bin/env python3
"""Fit the built-in GPU profiles to published timings, and write them to core/cost/profiles.

    fit_profiles.py KERNELS.csv [--score]

The file has the columns machine, op, b, m, k, n and ms; docs/cost-model.md says where it comes
from. Every fifth shape is held out of the fit, and scored. Needs NumPy and SciPy.
"""

import argparse
import itertools
import json
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from published import FITTED, Pricer, kernel_file, read_csv
from published_graphs import Row
from scipy.optimize import least_squares

Floats = NDArray[np.float64]

PROFILES = FITTED.with_name("profiles")
CONSTANTS = json.loads(FITTED.read_text())
SHORTEST_US = 200  # Below this, PyTorch's own 25 to 40 us weigh too much.
LAUNCH_US = 2.5
KERNEL_US = 2.0
STREAMS = {"add": 3, "mul": 3, "relu": 2, "tanh": 2}  # Tensors read and written.

# A plain eight-core desktop. No such machine was measured.
HOST = {
    "capacity_gb": 64,
    "threads": 8,
    "thread_efficiency": 0.9,
    "step_us": 0.3,
    "op_us": 0.05,
    "index_op_us": 0.2,
    "fork_us": 2,
    "divide32_ns": 0.2,
    "divide64_ns": 0.7,
    "transcendental_ns": 0.6,
    "half_ns": 1,
    "integer_gflops": 30,
    "gb_per_s": [[3e4, 100], [5e5, 60], [4e6, 200], [3e7, 100], [2e8, 40]],
    "float32_gflops": [[1e3, 8], [5e5, 60], [3e7, 300], [2e9, 500]],
    "float64_gflops": [[1e3, 6], [5e5, 30], [3e7, 150], [2e9, 250]],
}


@dataclass(frozen=True)
class Card:
    """Published figures. `float16` and `float64` are rates relative to float32's."""

    name: str
    capacity_gb: float
    sms: int
    peak_gflops: float
    float16: float
    float64: float
    upload: float
    download: float
    peer: float
    link_source: str
    link_assumed: tuple[str, ...]


BOTH_WAYS = ("upload_gb_per_s", "download_gb_per_s")
LATENCY_AND_PEER = ("latency_us", "peer_gb_per_s")
H100_COPY_GB_PER_S = 3000  # It has no elementwise rows to fit.
CARDS = {
    "t4": Card(
        "T4", 15, 40, 8141, 6, 1 / 18, 9.7, 11.1, 9, "router-gao/cuda-demo", LATENCY_AND_PEER
    ),
    "l4": Card("L4", 24, 58, 31334, 6, 1 / 24, 25, 25, 20, "none", LATENCY_AND_PEER + BOTH_WAYS),
    "v100": Card("V100", 32, 80, 14029, 6, 1 / 2, 12.4, 13.2, 10, "SuperBench", ("peer_gb_per_s",)),
    "a100": Card(
        "A100", 40, 108, 19492, 13, 1, 25.8, 25.8, 20, "jdh4/della-gpu-A100", LATENCY_AND_PEER
    ),
    "h100": Card(
        "H100",
        80,
        132,
        66908,
        13,
        1,
        35.2,
        52.8,
        348,
        "NVIDIA/nvbandwidth; microsoft/vidur",
        ("latency_us",),
    ),
}

FREE = {  # Each with its start, and its bounds.
    "tile_setup_k": (20, 0, 500),
    "unhidden_share": (0.3, 0, 1),
    "throttle": (0.1, 0, 3),
}


def split_rows(rows: list[Row], machine: str) -> tuple[list[Row], list[Row]]:
    """One machine's rows to fit, and those of every fifth shape in the file's order."""
    numbers: dict[tuple[str, ...], int] = {}
    parts: tuple[list[Row], list[Row]] = [], []
    for row in rows:
        if row["machine"] != machine:
            continue
        number = numbers.setdefault(tuple(row[key] for key in "bmkn"), len(numbers))
        if 1e3 * float(row["ms"]) > SHORTEST_US:
            parts[number % 5 == 4].append(row)
    return parts


class Kernels:
    """Rows, as placelab's own model prices them under a profile."""

    def __init__(self, rows: list[Row], scratch: Path) -> None:
        self._profile = scratch / "profile.json"
        self._measured_us = np.array([1e3 * float(row["ms"]) for row in rows])
        graphs = [
            kernel_file(row | {"precision": "float32"}, scratch / f"{index}.pbtxt")
            for index, row in enumerate(rows)
        ]
        job = {"machine": str(self._profile), "tf32": False}
        self._pricer = Pricer([{"job": job | {"graph": graph}} for graph in graphs])
        self._unpriced = range(len(rows))

    def errors(self, profile: Row) -> Floats:
        self._profile.write_text(json.dumps(profile))
        if self._unpriced:
            self._pricer.exact(CONSTANTS, self._unpriced)
            self._unpriced = range(0)
        return np.asarray(self._pricer.quick(CONSTANTS) / self._measured_us - 1)


def fit_bandwidth(rows: list[dict[str, str]]) -> float | None:
    rates = [
        4
        * STREAMS[row["op"]]
        * int(row["m"])
        * int(row["n"])
        / (1e6 * float(row["ms"]) - 1e3 * KERNEL_US)
        for row in rows
        if row["op"] in STREAMS
    ]
    return float(np.median(rates)) if rates else None


def fit_profile(machine: str, rows: list[Row], scratch: Path) -> Row:
    card, bandwidth = CARDS[machine], fit_bandwidth(rows)
    products = Kernels([row for row in rows if row["op"] not in STREAMS], scratch)
    fits = []
    # The error has several minima, so start from a few places.
    for share, burst_us, efficiency in itertools.product((0.4, 0.8), (500, 5000), (0.55, 0.9)):
        free = FREE | {
            "float32_gflops": (share * card.peak_gflops, 1, card.peak_gflops),
            "burst_us": (burst_us, 0, 1e5),
            "half_tile_efficiency": (efficiency, 0.2, 1),
            "quarter_tile_efficiency": (0.9 * efficiency, 0.2, 1),
        }
        start, low, high = zip(*free.values(), strict=True)

        def errors(values: Floats, names: tuple[str, ...] = tuple(free)) -> Floats:
            rates = dict(zip(names, values, strict=True))
            return products.errors(make_profile(machine, bandwidth, rates))

        # This loss is nearly the absolute error, which is what is scored.
        fit = least_squares(
            errors, start, bounds=(low, high), loss="soft_l1", f_scale=0.01, x_scale="jac"
        )
        fits.append((fit.cost, dict(zip(free, map(float, fit.x), strict=True))))
    return make_profile(machine, bandwidth, min(fits, key=lambda fit: fit[0])[1])


def make_profile(machine: str, bandwidth: float | None, rates: dict[str, float]) -> Row:
    card = CARDS[machine]
    gpu = {
        "capacity_gb": card.capacity_gb,
        "sms": card.sms,
        "gb_per_s": bandwidth or H100_COPY_GB_PER_S,
    } | rates
    gpu |= {
        "float16_gflops": card.float16 * gpu["float32_gflops"],
        "float64_gflops": card.float64 * gpu["float32_gflops"],
        "launch_us": LAUNCH_US,
        "kernel_us": KERNEL_US,
    }
    return {
        "format": 1,
        "name": machine,
        "cpu": {"name": "reference host", "source": "assumed", "assumed": list(HOST)} | HOST,
        "gpu": {
            "name": card.name,
            "source": "fitted to NeuSight's float32 timings, TF32 off; launch_us from gpu-benches",
            "assumed": ["float16_gflops", "float64_gflops", "kernel_us"]
            + ([] if bandwidth else ["gb_per_s"]),
        }
        | gpu,
        "link": {
            "name": "PCIe",
            "source": card.link_source,
            "assumed": [*card.link_assumed, "staging_gb_per_s"],
            "latency_us": 2.75,
            "upload_gb_per_s": card.upload,
            "download_gb_per_s": card.download,
            "staging_gb_per_s": 20,
            "peer_gb_per_s": card.peer,
        },
    }


def as_text(profile: dict[str, Any]) -> str:
    """JSON with a line for each field."""

    def lines(fields: dict[str, Any], indent: str) -> str:
        rows = [
            f"{indent}  {json.dumps(name)}: "
            + (lines(value, indent + "  ") if isinstance(value, dict) else json.dumps(value))
            for name, value in fields.items()
        ]
        return "{\n" + ",\n".join(rows) + f"\n{indent}}}"

    return lines(profile, "") + "\n"


def print_errors(profile: Row, rows: list[Row], scratch: Path) -> None:
    errors = np.abs(Kernels(rows, scratch).errors(profile))
    streams = np.array([row["op"] in STREAMS for row in rows])
    for family, own in (("elementwise", errors[streams]), ("products", errors[~streams])):
        if len(own):
            name = profile["name"]
            print(f"{name:5} {family:12} mean error {own.mean():5.1%} on {len(own)} held-out rows")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("timings", type=Path)
    parser.add_argument("--score", action="store_true", help="only score today's profiles")
    args = parser.parse_args()
    rows = read_csv(args.timings)
    parts = {machine: split_rows(rows, machine) for machine in CARDS}
    if lacking := [machine for machine in CARDS if not all(parts[machine])]:
        parser.error(f"{args.timings} has too few rows over {SHORTEST_US} us for {lacking[0]}")
    for machine, (seen, held_out) in parts.items():
        path = PROFILES / f"{machine}.json"
        with tempfile.TemporaryDirectory() as scratch:
            if not args.score:
                profile = fit_profile(machine, seen, Path(scratch))
                for name, value in profile["gpu"].items():
                    if isinstance(value, float):
                        profile["gpu"][name] = float(f"{round(value, 4):.4g}")
                path.with_suffix(".partial").write_text(as_text(profile))
                path.with_suffix(".partial").replace(path)
            print_errors(json.loads(path.read_text()), held_out, Path(scratch))


if __name__ == "__main__":
    main()
