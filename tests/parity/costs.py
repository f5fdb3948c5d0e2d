"""Compare inferred shapes and FLOPs with TensorFlow's, and a predicted CPU time with its real one.

Exits with 1 if a shape is wrong, too few are known, or the FLOPs are more than 1% off.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import tensorflow as tf
from compare import BIN
from tensorflow.python.profiler import model_analyzer, option_builder

PRODUCTS = re.compile("Conv|MatMul")


def explain(graph: Any, scratch: Path, *options: Any) -> dict[str, Any]:
    (scratch / "graph.pb").write_bytes(graph.SerializeToString())
    command: list[Any] = [
        BIN / "placelab",
        "explain",
        scratch / "graph.pb",
        "--json",
        "--soft",
        *options,
    ]
    return dict(json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout))


def stripped(graph: Any) -> Any:
    for nodes in (graph.node, *(function.node_def for function in graph.library.function)):
        for node in nodes:
            node.attr.pop("_output_shapes", None)
    return graph


def parse_shape(text: str) -> Any:
    """From "float32[8,?]"."""
    dims = text[text.find("[") + 1 : -1].split(",")
    return tf.TensorShape(
        [None if d == "?" else int(d) for d in dims if d] if "[" in text else None
    )


def compare_shapes(name: str, theirs: Any, ours: dict[str, list[str]]) -> bool:
    """By tensor name, of a graph without calls or branches in it."""
    known = equal = 0
    missed: Counter[str] = Counter()
    wrong = []
    for op in theirs.get_operations():
        if op.type == "Placeholder":  # An argument, which the caller gives.
            continue
        for tensor, text in zip(op.outputs, ours[op.name], strict=False):
            mine = parse_shape(text)
            if not mine.is_compatible_with(tensor.shape):
                wrong.append(f"{tensor.name} is {tensor.shape}, not {mine}")
            if tensor.shape.is_fully_defined():
                known += 1
                equal += mine.is_fully_defined()
                missed[op.type] += not mine.is_fully_defined()
    print(
        f"{name}: {equal} of {known} shapes ({equal / known:.2%}), {len(wrong)} wrong",
        *wrong[:3],
        *(+missed).most_common(5),
    )
    return not wrong and equal >= 0.98 * known


def compare_flops(name: str, theirs: Any, ours: dict[str, Any]) -> bool:
    """Over the nodes that the step runs. The profiler also counts those that nothing needs."""
    options = option_builder.ProfileOptionBuilder.float_operation() | {"output": "none"}
    pending = [model_analyzer.profile(theirs, cmd="scope", options=options)]
    mine = counted = unused = slipped = 0.0
    while pending:
        scope = pending.pop()
        pending += scope.children
        node = ours.get(scope.name)
        if node and PRODUCTS.search(node["op"]):
            op = theirs.get_operation_by_name(scope.name)
            # The profiler overlooks adj_x, and so takes the wrong axis for the inner one.
            if "adj_x" in op.node_def.attr and op.get_attr("adj_x") and node["in_step"]:
                slipped += scope.float_ops * (1 - op.inputs[0].shape[-2] / op.inputs[0].shape[-1])
            mine += node["flops"]
            counted += scope.float_ops * node["in_step"]
            unused += scope.float_ops * (not node["in_step"])
    print(
        f"{name}: {mine:.5g} FLOPs; the profiler has {counted:.5g} in the step,",
        f"{slipped:.4g} of them by overlooking adj_x, and {unused:.3g} outside it",
    )
    return abs(mine - (counted - slipped)) <= 0.01 * counted


def compare_time(scratch: Path) -> None:
    import keras_models

    for batch in (1, 8):
        steps = keras_models.steps("resnet", batch)
        _, step = next(steps)
        x = tf.random.uniform(step.inputs[0].shape)
        with tf.device("/CPU:0"):
            step(x)
            subprocess.run(
                [BIN / "placelab", "calibrate", "-o", scratch / "host"],
                check=True,
                capture_output=True,
            )
            times = []
            for _ in range(15):
                start = time.perf_counter()
                step(x)
                times.append(time.perf_counter() - start)
        result = explain(
            keras_models.as_call(step), scratch, "--gpus", "0", "--host", scratch / "host"
        )
        predicted, measured = result["step"]["time_us"] / 1e3, 1e3 * statistics.median(times)
        print(f"ResNet50 on {batch}: {predicted:.1f} ms modelled, {measured:.1f} ms measured")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keras", nargs="*", default=["resnet", "transformer"])
    parser.add_argument("--time", action="store_true", help="also time ResNet50's inference")
    args = parser.parse_args()
    import keras_models  # Keras takes seconds to load.

    good = True
    with tempfile.TemporaryDirectory() as scratch:
        for model in args.keras:
            for kind, step in keras_models.steps(model):
                result = explain(
                    stripped(keras_models.as_call(step)), Path(scratch), "--machine", "t4"
                )
                nodes = {
                    node["name"].removeprefix("StatefulPartitionedCall/"): node
                    for node in result["nodes"]
                }
                good &= compare_shapes(
                    f"{model} {kind}", step.graph, {k: v["outputs"] for k, v in nodes.items()}
                )
                good &= compare_flops(f"{model} {kind}", step.graph, nodes)
        if args.time:
            compare_time(Path(scratch))
    sys.exit(not good)


if __name__ == "__main__":
    main()
