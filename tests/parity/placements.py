"""Check that placelab puts every node where TensorFlow does, and refuses the same graphs.

Each graph is tried on 0, 1, 2 and 4 GPUs, strict and soft. Exits with 1 if any differs.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import tf_place
from compare import BIN, Comparer, Tally
from random_graphs import random_graph

CASES = Path(__file__).resolve().parents[2] / "tests/cases"
Models = Iterable[tuple[str, Path, Any]]


def files(folders: Iterable[Path]) -> Models:
    for folder in folders:
        for path in sorted(folder.rglob("*")):
            if path.suffix in (".pb", ".pbtxt", ".meta"):
                yield str(path.relative_to(folder)), path, tf_place.load(path)


def written(graphs: Iterable[tuple[str, Any]], scratch: Path) -> Models:
    for name, graph in graphs:
        (scratch / "graph.pb").write_bytes(graph.SerializeToString())
        yield name, scratch / "graph.pb", graph


def scenarios(scratch: Path) -> Models:
    folder = scratch / "scenarios"
    folder.mkdir()
    subprocess.run(
        [BIN / "scenarios", "--quiet", "--export", folder], check=True, stdout=subprocess.DEVNULL
    )
    yield from files([folder])


def keras_graphs(names: list[str]) -> Iterator[tuple[str, Any]]:
    import keras_models  # Keras takes seconds to load.

    for name in names:
        for kind, step in keras_models.steps(name):
            yield f"{name} {kind}, as a call", keras_models.as_call(step)
            yield f"{name} {kind}, as a graph", step.graph.as_graph_def()


def main() -> None:
    models = ["resnet", "lstm", "transformer", "embedding"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, help="more models to compare")
    parser.add_argument("--random", type=int, default=5000, help="how many random graphs")
    parser.add_argument("--seed", type=int, default=0, help="of the first of them")
    parser.add_argument("--keras", nargs="*", choices=models, default=models)
    args = parser.parse_args()
    comparer = Comparer()
    failed = False
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        seeds = range(args.seed, args.seed + args.random)
        for title, group in {
            "Files": files([CASES, *args.folders]),
            "Scenarios": scenarios(scratch),
            "Keras": written(keras_graphs(args.keras), scratch) if args.keras else [],
            "Random": written(((f"seed {seed}", random_graph(seed)) for seed in seeds), scratch),
        }.items():
            tally = Tally()
            for model in group:
                comparer.compare(*model, tally)
            print(f"{title}: {tally}", flush=True)
            failed |= tally.differ > 0
    sys.exit(failed)


if __name__ == "__main__":
    main()
