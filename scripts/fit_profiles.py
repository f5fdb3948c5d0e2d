#!/usr/bin/env python3
"""Fit the built-in GPU profiles to published timings, and write them to core/cost/profiles.

    fit_profiles.py KERNELS.csv

The file has the columns machine, op, b, m, k, n and ms; docs/cost-model.md says where it comes
from. Every fifth shape is held out of the fit. `bin/profile_error KERNELS.csv` scores the written
profiles on those, with the C++ model itself. Needs NumPy and SciPy.
"""

import argparse
import csv
import itertools
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

Floats = NDArray[np.float64]

PROFILES = Path(__file__).resolve().parent.parent / "core" / "cost" / "profiles"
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

FITTED = {  # Each with its start, and its bounds.
    "tile_setup_k": (20, 0, 500),
    "unhidden_share": (0.3, 0, 1),
    "throttle": (0.1, 0, 3),
}


def training_rows(path: Path, machine: str) -> list[dict[str, str]]:
    """One machine's rows, less those of every fifth shape in the file's order."""
    with path.open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["machine"] == machine]
    numbers: dict[tuple[str, ...], int] = {}
    return [
        row
        for row in rows
        if numbers.setdefault(tuple(row[key] for key in "bmkn"), len(numbers)) % 5 != 4
        and 1e3 * float(row["ms"]) > SHORTEST_US
    ]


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


def product_us(gpu: dict[str, float], shapes: Floats) -> Floats:
    """gpu_time_us of core/cost/op_time.cc for float32 products, but for its split-K rate."""
    b, m, k, n = shapes

    def with_tile(rows: int, columns: int, efficiency: float) -> Floats:
        slots = np.ceil(b * np.ceil(m / rows) * np.ceil(n / columns) / gpu["sms"]) * gpu["sms"]
        flops = slots * 2 * rows * columns * (k + gpu["tile_setup_k"])
        return np.asarray(flops / (1e3 * gpu["float32_gflops"] * efficiency))

    half, quarter = gpu["half_tile_efficiency"], gpu["quarter_tile_efficiency"]
    tiles = [(128, 128, 1.0), (128, 64, half), (64, 128, half), (64, 64, quarter)]
    compute = np.min([with_tile(*tile) for tile in tiles], axis=0)
    reads = 4 * b * (m * k + k * n) / (1e3 * gpu["gb_per_s"])
    writes = 4 * b * m * n / (1e3 * gpu["gb_per_s"])
    cool = np.maximum(compute + gpu["unhidden_share"] * reads, reads + writes)
    return np.asarray(KERNEL_US + cool + gpu["throttle"] * np.maximum(0, cool - gpu["burst_us"]))


def fit_products(
    card: Card, known: dict[str, float], rows: list[dict[str, str]]
) -> dict[str, float]:
    products = [row for row in rows if row["op"] not in STREAMS]
    shapes = np.array([[float(row[key]) for row in products] for key in "bmkn"])
    measured_us = np.array([1e3 * float(row["ms"]) for row in products])
    fits = []
    # The error has several minima, so start from a few places.
    for share, burst_us, efficiency in itertools.product((0.4, 0.8), (500, 5000), (0.55, 0.9)):
        free = FITTED | {
            "float32_gflops": (share * card.peak_gflops, 1, card.peak_gflops),
            "burst_us": (burst_us, 0, 1e5),
            "half_tile_efficiency": (efficiency, 0.2, 1),
            "quarter_tile_efficiency": (0.9 * efficiency, 0.2, 1),
        }
        start, low, high = zip(*free.values(), strict=True)

        def errors(values: Floats, names: tuple[str, ...] = tuple(free)) -> Floats:
            gpu = known | dict(zip(names, values, strict=True))
            return np.asarray(product_us(gpu, shapes) / measured_us - 1)

        # This loss is nearly the absolute error, which is what is scored.
        fit = least_squares(
            errors, start, bounds=(low, high), loss="soft_l1", f_scale=0.01, x_scale="jac"
        )
        fits.append((fit.cost, dict(zip(free, map(float, fit.x), strict=True))))
    return min(fits, key=lambda fit: fit[0])[1]


def make_profile(machine: str, path: Path) -> dict[str, Any]:
    card = CARDS[machine]
    rows = training_rows(path, machine)
    bandwidth = fit_bandwidth(rows)
    gpu = {
        "capacity_gb": card.capacity_gb,
        "sms": card.sms,
        "gb_per_s": bandwidth or H100_COPY_GB_PER_S,
    }
    gpu |= fit_products(card, gpu, rows)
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
        | {name: float(f"{round(value, 4):.4g}") for name, value in gpu.items()},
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


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("timings", type=Path)
    timings = parser.parse_args().timings
    for machine in CARDS:
        if not training_rows(timings, machine):
            parser.error(f"{timings} has no rows over {SHORTEST_US} us for {machine}")
    for machine in CARDS:
        partial = PROFILES / f"{machine}.partial"
        partial.write_text(as_text(make_profile(machine, timings)))
        print(partial.replace(partial.with_suffix(".json")))


if __name__ == "__main__":
    main()
