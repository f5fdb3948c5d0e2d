#!/usr/bin/env python3
"""Train the scenarios' network with TensorFlow's MirroredStrategy, and compare our weights.

    compare_training.py [BIN]

BIN is the folder of a build with MPI. Needs TensorFlow. Exits with 1 if any run is off by more
than 1e-5: the largest difference over the largest weight, in the worst tensor.
"""

import argparse
import importlib
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

TOLERANCE = 1e-5
CPUS = 4
RUNS = [(1, 1), (1, 2), (1, 3), (1, 4), (2, 1), (4, 1), (2, 2)]  # Workers, and replicas in each.


def ask_workers(folder: Path, workers: int, *arguments: str) -> Any:
    command = [str(folder / "mpirun-local"), str(workers), str(folder / "worker"), *arguments]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def train_in_tensorflow(tf: Any, problem: dict[str, Any], replicas: int) -> list[Any]:
    """The gradients are TensorFlow's own, so they check the ones that we wrote out."""

    def array(entry: dict[str, Any]) -> Any:
        return np.array(entry["values"], np.float32).reshape(entry["shape"])

    strategy = tf.distribute.MirroredStrategy([f"/CPU:{i}" for i in range(replicas)])
    with strategy.scope():
        summed = tf.VariableAggregation.SUM
        weights = [tf.Variable(array(entry), aggregation=summed) for entry in problem["weights"]]
    data = tuple(array(entry) for entry in problem["data"])
    batch = len(data[0])

    def step(x: Any, y: Any) -> None:
        w1, b1, w2, b2 = weights
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.square(tf.tanh(x @ w1 + b1) @ w2 + b2 - y)) / batch
        for weight, gradient in zip(weights, tape.gradient(loss, weights), strict=True):
            weight.assign_sub(problem["learning_rate"] * gradient)

    run = tf.function(lambda parts: strategy.run(step, parts))
    dataset = tf.data.Dataset.from_tensor_slices(data).batch(batch).repeat(problem["steps"])
    for parts in strategy.experimental_distribute_dataset(dataset):
        run(parts)
    return [weight.numpy().ravel() for weight in weights]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("bin", type=Path, nargs="?", default=Path("build/release/bin"))
    folder = parser.parse_args().bin.resolve()
    tf = importlib.import_module("tensorflow")  # By name, so that the linters need not have it.
    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * CPUS)

    problem = ask_workers(folder, 1, "problem")
    theirs = {count: train_in_tensorflow(tf, problem, count) for count in range(1, CPUS + 1)}
    passed = True
    for workers, replicas in RUNS:
        ours = ask_workers(folder, workers, "train", f"--replicas={replicas}")
        pairs = zip(ours["weights"], theirs[workers * replicas], strict=True)
        error = np.max([np.abs(a - b).max() / np.abs(b).max() for a, b in pairs])
        passed = passed and error <= TOLERANCE and ours["copies_agree"]
        print(
            f"{workers} workers of {replicas} replicas: {error:.1e} from TensorFlow"
            f" {tf.__version__}, {ours['error']:.1e} from float64;"
            f" loss {ours['first_loss']:.3f} to {ours['last_loss']:.3f}"
        )
    sys.exit(not passed)


if __name__ == "__main__":
    main()
