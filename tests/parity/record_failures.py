"""Write scenarios/recorded: small graphs, each under a line on what TensorFlow did with it."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

FOLDER = Path(__file__).resolve().parents[2] / "scenarios/recorded"


def pool_with_argmax(x: Any, compiled: bool) -> Any:
    def pool(x: Any) -> Any:
        return tf.nn.max_pool_with_argmax(x, 2, 2, "SAME")[0]

    return tf.function(pool, jit_compile=compiled)(x)


def scale_by_variable(x: Any, elsewhere: bool) -> Any:
    with tf.device(f"CPU:{int(elsewhere)}"):
        weight = tf.compat.v1.Variable(2.0, name="weight")

    def scale(x: Any) -> Any:
        return x * weight

    with tf.device("CPU:0"):
        return tf.function(scale, jit_compile=True)(x)


def pool_over_channels(x: Any, overlapping: bool) -> Any:
    return tf.nn.max_pool2d(x, [1, 1, 1, 2], [1, 1, 1, 1 if overlapping else 2], "VALID")


def record(path: Path, build: Callable[[Any, bool], Any], faulty: bool) -> None:
    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, [1, 4, 4, 4], "x")
        y = tf.identity(build(x, faulty), "y")
        start = tf.compat.v1.global_variables_initializer()
    config = tf.compat.v1.ConfigProto(device_count={"CPU": 2, "GPU": 0})
    with tf.compat.v1.Session(graph=graph, config=config) as session:
        session.run(start)
        try:
            session.run(y, {x: np.ones(x.shape)})
            outcome = "ran it."
        except tf.errors.OpError as error:
            # The rest is a trace of this script.
            said = re.search(r"(No registered|Trying to|Depthwise)[^\n{(]*", error.message)
            assert said is not None, error.message
            outcome = f"failed: {said[0].strip()}"
    graph_def = graph.as_graph_def()
    graph_def.ClearField("debug_info")
    path.write_text(
        f"# TensorFlow {tf.__version__} {outcome}\n{' '.join(str(graph_def).split())}\n"
    )


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    for build in pool_with_argmax, scale_by_variable, pool_over_channels:
        for faulty in True, False:
            record(FOLDER / f"{build.__name__}{'' if faulty else '_mended'}.pbtxt", build, faulty)


if __name__ == "__main__":
    main()
