"""Compares placelab's placements with those of TensorFlow's own placer."""

import json
import re
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tensorflow as tf
import tf_place

BIN = Path(__file__).resolve().parents[2] / "build/release/bin"
TARGETS = [(gpus, soft) for gpus in (0, 1, 2, 4) for soft in (False, True)]
# In two corners TensorFlow goes by the hashes of addresses, and any of its outcomes will do.
RETRIES = 40

Rows = Counter[tuple[str, str, str]]


def rows(nodes: list[dict[str, Any]]) -> Rows:
    return Counter(
        (re.sub(r"/_\d+", "", node["name"]), node["op"], node["device"]) for node in nodes
    )


def difference(ours: dict[str, Any], theirs: dict[str, Any]) -> str:
    """Empty if the two agree."""
    if "error" in theirs:
        return f"only TensorFlow refuses it: {theirs['error'][:400]}" if ours.get("placed") else ""
    if not ours.get("placed"):
        return f"only placelab refuses it: {ours.get('error') or ours['problems'][0]['message']}"
    mine, real = rows(ours["nodes"]), rows(theirs["nodes"])
    if mine == real:
        return ""
    return f"placelab alone has {list(mine - real)[:3]}, and TensorFlow {list(real - mine)[:3]}"


@dataclass
class Tally:
    graphs: int = 0
    placed: int = 0
    refused: int = 0
    nodes: int = 0
    retried: int = 0
    differ: int = 0

    def __str__(self) -> str:
        return (
            f"{self.graphs} graphs; {self.placed} placements of {self.nodes} nodes in all and "
            f"{self.refused} refusals agree, {self.retried} on a retry; {self.differ} differ"
        )


class Comparer:
    def __init__(self) -> None:
        command = [str(BIN / "place_many"), tf.__version__]
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def ours(self, path: Path, gpus: int, soft: bool) -> dict[str, Any]:
        assert self.process.stdin and self.process.stdout
        print(gpus, int(soft), path, file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        if not answer:
            sys.exit(f"placelab ended on {path}")
        return dict(json.loads(answer))

    def compare(self, name: str, path: Path, graph: Any, tally: Tally) -> None:
        """Prints the first difference on any target."""
        tally.graphs += 1
        for gpus, soft in TARGETS:
            ours = self.ours(path, gpus, soft)
            found = difference(ours, tf_place.place(graph, gpus, soft=soft))
            if found and any(
                not difference(ours, tf_place.place(graph, gpus, soft=soft)) for _ in range(RETRIES)
            ):
                tally.retried += 1
            elif found:
                tally.differ += 1
                print(f"{name}, --gpus {gpus}{' --soft' * soft}: {found}", flush=True)
                return
            if ours.get("placed"):
                tally.placed += 1
                tally.nodes += len(ours["nodes"])
            else:
                tally.refused += 1
