"""A function in hand is placed as the oracle's `place_function` places it."""

import keras_models
import numpy as np
import placelab
import pytest
import tensorflow as tf
import tf_place
from compare import difference


def check(function, gpus):
    best = "GPU:0" if gpus else "CPU:0"
    arguments = ["CPU:0" if x.dtype in (tf.int32, tf.string) else best for x in function.inputs]
    ours = placelab.explain(function, gpus=gpus).to_dict()
    # The call, and what stands for its arguments, come before the body's first node.
    first = [node["op"] for node in ours["nodes"]].index("_Arg")
    ours["nodes"] = ours["nodes"][first:]
    assert not difference(ours, tf_place.place_function(function, arguments, best, gpus))


@pytest.mark.parametrize("name", ["lstm", "transformer", "embedding"])
def test_keras_steps(name):
    for _, step in keras_models.steps(name):
        for gpus in (0, 2):
            check(step, gpus)


@pytest.mark.parametrize("gpus", [0, 1, 2])
def test_scopes_branches_and_strings(gpus):
    w = tf.Variable(np.ones((3, 3), np.float32))

    @tf.function
    def step(x, n, label):
        for _ in tf.range(n):
            with tf.device("/GPU:1"):
                x = tf.cond(n > 2, lambda: w.assign_add(w) @ w, lambda: w + 1)
        return x, label + tf.strings.as_string(n)

    check(step.get_concrete_function(tf.TensorSpec([3, 3]), tf.constant(1), tf.constant("")), gpus)
