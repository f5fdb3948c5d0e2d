"""Check inferred shapes against real runs of all Keras layers and tf.image, with their gradients.

Exits with 1 if a shape is wrong, or if one of their ops has no shape rule.
"""

import argparse
import contextlib
import fnmatch
import itertools
import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import tensorflow as tf
from compare import BIN
from costs import explain, parse_shape, stripped


def ops_without_rules() -> set[str]:
    listing = subprocess.run([BIN / "placelab", "ops", "--json"], check=True, capture_output=True)
    return {op["op"] for op in json.loads(listing.stdout)["ops"] if not op["shape_rule"]}


def trace(call: Any, inputs: list[Any], batch: int) -> Any:
    """A function with its batch left open, that returns the shape of each of its tensors."""

    def shapes(*given: Any) -> dict[str, Any]:
        call(*given)
        made = [y for op in given[0].graph.get_operations() for y in op.outputs]
        return {y.name: tf.shape(y) for y in made if y.dtype not in (tf.resource, tf.variant)}

    def spec(x: Any) -> Any:
        return tf.TensorSpec([None, *x.shape[1:]] if x.shape[:1] == [batch] else x.shape, x.dtype)

    with contextlib.suppress(tf.errors.OpError):
        call(*inputs)  # A layer is built outside the function.
    measured = tf.function(shapes)
    try:
        return measured.get_concrete_function(*map(spec, inputs))
    except (TypeError, ValueError):  # A few need to know their batch.
        return measured.get_concrete_function(*map(tf.TensorSpec.from_tensor, inputs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="of the layers and functions")
    parser.add_argument("--list", action="store_true", help="only list the ops that have no rule")
    args = parser.parse_args()
    ruleless = ops_without_rules()
    if args.list:
        return print(*sorted(ruleless), sep="\n")
    import keras_models  # Keras takes seconds to load.
    import probes

    tally: Counter[str] = Counter()
    faults: set[str] = set()
    for name, call, inputs in itertools.chain(probes.keras_probes(), probes.image_probes()):
        if not any(fnmatch.fnmatch(name, pattern) for pattern in args.patterns):
            continue
        function = trace(call, inputs, probes.BATCH)
        with tempfile.TemporaryDirectory() as scratch:
            graph = stripped(keras_models.as_call(function))
            result = explain(graph, Path(scratch), "--batch", str(probes.BATCH), "--gpus", "0")
        nodes = {n["name"].removeprefix("StatefulPartitionedCall/"): n for n in result["nodes"]}
        faults |= {f"{n['op']} has no rule" for n in nodes.values() if n["op"] in ruleless}
        try:
            real = function(*inputs)
        except (
            tf.errors.OpError
        ):  # It needs a GPU, or a kind of image that TensorFlow cannot write.
            tally["not run"] += 1
            continue
        tally["run"] += 1
        lost = []
        for tensor, shape in real.items():
            node, port = tensor.split(":")
            outputs = nodes[node]["outputs"] if node in nodes else []
            if int(port) >= len(outputs):  # Lowering has replaced it.
                continue
            ours = parse_shape(outputs[int(port)])
            if not ours.is_compatible_with(shape.numpy()):
                faults.add(f"{name}: {tensor} is {shape.numpy()}, not {ours}")
            tally["known" if ours.is_fully_defined() else "open"] += 1
            if not ours.is_fully_defined():
                lost.append(f"{node} ({nodes[node]['op']})")
        if lost:
            print(f"{name}: {len(lost)} shapes are open, from {lost[0]} on", flush=True)
    print(*sorted(faults), dict(tally), f"{len(ruleless)} ops have no rule; see --list", sep="\n")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
