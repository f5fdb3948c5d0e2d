"""Writes which ops each of Keras's layers and optimizers makes, for `placelab ops`."""

import argparse
import functools
import inspect
import json
from pathlib import Path
from typing import Any

import keras
import placelab
import probes
import tensorflow as tf

CATALOG = Path(__file__).parents[2] / "tools/tensorflow/catalogs/keras.json"
PLUMBING = "Const Placeholder Identity IdentityN NoOp ReadVariableOp"


def ops_of(function: Any, *inputs: Any) -> list[str]:
    specs = [tf.TensorSpec.from_tensor(x) for x in inputs]
    graph = tf.function(function).get_concrete_function(*specs).graph.as_graph_def()
    nodes = [*graph.node, *(node for body in graph.library.function for node in body.node_def)]
    return sorted({node.op for node in nodes} - set(PLUMBING.split()))


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    found = {}
    with placelab.target():
        for name, layer, x in probes.keras_layers():
            if hasattr(keras.layers, name):
                step = functools.partial(probes.with_gradients, layer, x)
                found[name] = ops_of(step, *tf.nest.flatten(x))
        for name, kind in vars(keras.layers).items():  # Such as MaxPool2D for MaxPooling2D.
            twins = [other for other in found if getattr(keras.layers, other) is kind]
            if twins:
                found[name] = found[twins[0]]
        for name, kind in vars(keras.optimizers).items():
            if inspect.isclass(kind) and "learning_rate" in inspect.signature(kind).parameters:
                optimizer: Any = kind()
                update = functools.partial(
                    optimizer.apply, trainable_variables=[keras.Variable(probes.ROWS)]
                )
                found[name] = ops_of(
                    lambda gradient, update=update: update([gradient]), probes.ROWS
                )
    lines = ",\n".join(f" {json.dumps(name)}: {json.dumps(found[name])}" for name in sorted(found))
    partial = CATALOG.with_suffix(".partial")
    partial.write_text(f'{{"keras": "{keras.__version__}", "ops": {{\n{lines}\n}}}}\n')
    partial.replace(CATALOG)
    print(f"Wrote {len(found)} layers and optimizers.")


if __name__ == "__main__":
    main()
