#!/usr/bin/env python3
"""Check that includes point one way, and that each large library stays in its own folder."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# Each folder may include these, and what they may.
USES = {
    "core/graph": [],
    "core/shapes": ["core/graph"],
    "core/placement": ["core/graph"],
    "core/tensorflow": ["core/placement"],
    "core/cost": ["core/placement", "core/shapes"],
    "core/explain": ["core/cost", "core/tensorflow"],
    "core/runtime": ["core/cost"],
    "core/distribute": ["core/runtime"],
    "kernels": ["core/runtime"],
    "mpi": ["core/distribute"],
    "placelab.h": ["core/distribute", "kernels"],
    "cli": ["core/explain", "kernels"],
    "python": ["cli"],
    "scenarios": ["placelab.h", "core/tensorflow"],
    "bench": ["scenarios", "mpi"],
    "parity": ["core/explain"],
    "fuzz": ["core/explain"],
}
HOMES = {
    "google/protobuf": ("core/tensorflow/",),
    "cuda|cublas|cub/|nccl": (
        "kernels/gpu/cuda/",
        "bench/gpu_peers",
        "core/graph/half.h",
    ),  # Under nvcc.
    "mpi": ("mpi/", "bench/worker"),
    "omp": ("kernels/cpu/parallel",),
}


def layer_of(path: str) -> str | None:
    return next((layer for layer in USES if path == layer or path.startswith(layer + "/")), None)


def reach(layer: str) -> set[str]:
    return {layer}.union(*map(reach, USES[layer]))


def faults_of(path: str, text: str) -> list[str]:
    own = layer_of(path)
    if own is None:
        return [f"{path} is in no layer; add its folder to USES"]
    if path == "parity/stand_in_gpus.cc":
        return []
    faults = [
        name
        for name in re.findall(r'^#include "(.*)"', text, re.M)
        if layer_of(name) not in {None, *reach(own)} or name.startswith("testing/")
    ]
    for library, homes in HOMES.items():
        if not path.startswith(homes):
            faults += re.findall(rf"^#include <((?:{library}).*)>", text, re.M)
    return [f"{path} may not include {name}" for name in faults]


def main() -> None:
    sources = [
        path
        for top in {layer.split("/")[0] for layer in USES}
        for path in (ROOT / top, *(ROOT / top).rglob("*"))
        if path.suffix in (".h", ".cc", ".cu") and not path.stem.endswith("_test")
    ]
    faults = [
        fault
        for path in sources
        for fault in faults_of(str(path.relative_to(ROOT)), path.read_text())
    ]
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
