#!/usr/bin/env python3
"""Price published GPU timings with placelab's model, as a result file for the report.

    published.py FOLDER -o RESULTS.json [--cache DIR]

docs/accuracy.md describes the folder. Building the graphs of whole steps needs the TensorFlow of
scripts/test. Without that, only single kernels are priced.
"""

import argparse
import csv
import json
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import published_graphs
from published_graphs import Row, graph_path, kernel

ROOT = Path(__file__).resolve().parents[1]
BIN = ROOT / "build/release/bin"
FITTED = ROOT / "core/cost/fitted.json"
FILES = ("convolutions", "gemm_half", "models", "memory")
TENSORFLOW = ROOT / "build/python/bin/python"


def group_of(row: Row) -> str:
    if "outcome" in row:
        return "memory"
    if "model" not in row:
        product = "TF32 products" if row["precision"] == "tf32" else "16-bit products"
        return "convolutions" if "pass" in row else product
    if row["trust"] == "short":
        return "short steps"
    kind = "training" if row["mode"] == "train" else "inference"
    return f"{kind} steps {'with' if row['xla'] == 'yes' else 'without'} XLA"


def machine_of(row: Row) -> str:
    """The A100 of 80 GB has a faster memory. Vidur's reaches more than the other one has."""
    is_large = row["card"].endswith("-80") or row["source"] == "vidur"
    return "a100-80gb" if row.get("machine") == "a100" and is_large else row.get("machine", "a100")


def read_csv(path: Path) -> list[Row]:
    if not path.is_file():
        sys.exit(f"{path} is missing. docs/accuracy.md describes the published timings.")
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def build_steps(rows: Sequence[Row], cache: Path) -> None:
    has_tensorflow = TENSORFLOW.exists() and any(TENSORFLOW.parents[1].glob("lib/*/*/tensorflow"))
    if not has_tensorflow:
        print("Whole steps are left out: scripts/test installs TensorFlow.", file=sys.stderr)
        return
    command: list[Any] = [TENSORFLOW, "-B", published_graphs.__file__, cache]
    subprocess.run(command, input=json.dumps(rows), text=True, check=True)


def kernel_file(row: Row, path: Path) -> str:
    path.write_text(kernel(row))
    return str(path)


def read_rows(folder: Path, cache: Path) -> list[Row]:
    """Those that are trusted, each with its `group` and its `job` for bench/price_rows.cc."""
    rows = [row for name in FILES for row in read_csv(folder / f"{name}.csv")]
    cache.mkdir(parents=True, exist_ok=True)
    good = [row for row in rows if row.get("trust", "good") == "good"]
    if missing := [row for row in good if "model" in row and not graph_path(row, cache).exists()]:
        build_steps(missing, cache)
    # Those show the host's time. The short ones with XLA are of a TensorFlow that compiled pieces.
    good += [row for row in rows if (row.get("trust"), row.get("xla")) == ("short", "no")]
    for index, row in enumerate(good):
        job = {"machine": machine_of(row), "tf32": row["precision"] != "float32"}
        if "model" in row:
            graph = str(graph_path(row, cache))
            job |= {"batch": int(row["batch"]), "resident": row.get("input") == "gpu"}
        else:
            graph = kernel_file(row, cache / f"kernel{index}.pbtxt")
        row |= {"group": group_of(row), "job": job | {"graph": graph}}
    return [row for row in good if Path(row["job"]["graph"]).exists()]


class Pricer:
    """bench/price_rows.cc, as a child process."""

    def __init__(self, rows: Sequence[Row]) -> None:
        pipe = subprocess.PIPE
        self._child = subprocess.Popen([BIN / "price_rows"], stdin=pipe, stdout=pipe, text=True)
        print(json.dumps([row["job"] for row in rows]), file=self._child.stdin, flush=True)

    def _ask(self, **request: Any) -> list[Any]:
        assert self._child.stdout is not None
        print(json.dumps(request), file=self._child.stdin, flush=True)
        return list(json.loads(self._child.stdout.readline() or sys.exit("price_rows has stopped")))

    def exact(self, fitted: Row, indices: Iterable[int]) -> list[Row]:
        return self._ask(fitted=fitted, exact=list(indices))

    def quick(self, fitted: Row) -> list[float]:
        """The time of every row, which must have been priced exactly before."""
        return self._ask(fitted=fitted)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--cache", type=Path, default=ROOT / "build/published")
    args = parser.parse_args()
    rows = [row for row in read_rows(args.folder, args.cache) if "ms" in row]
    prices = Pricer(rows).exact(json.loads(FITTED.read_text()), range(len(rows)))
    points = [
        {
            **{key: row[key] for key in ("group", "machine", "source")},
            "measured_us": 1e3 * float(row["ms"]),
            "predicted_us": price["time_us"],
        }
        for row, price in zip(rows, prices, strict=True)
    ]
    partial = args.output.with_name(args.output.name + ".partial")
    partial.write_text(json.dumps({"format": 1, "machine": {}, "published": points}))
    partial.replace(args.output)


if __name__ == "__main__":
    main()
