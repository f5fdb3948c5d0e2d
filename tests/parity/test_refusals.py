"""A kernel refuses a node just where placelab says so: on a CPU without oneDNN, and in XLA."""

import json
import os
import subprocess
import sys

import placelab
import pytest
import tensorflow as tf

X, VOLUME = [2, 8, 8, 8], [2, 8, 8, 8, 8]


def conv(rank, groups=1, strides=1, **more):
    kernel = [3] * rank + [8 // groups, 8]
    function = tf.nn.conv2d if rank == 2 else tf.nn.conv3d
    steps = [1] * (rank + 2) if strides == 1 else strides
    return lambda x: function(
        x, tf.sin(x[(0,) * (rank + 2)]) * tf.ones(kernel), steps, "SAME", **more
    )


def depthwise(strides, **more):
    return lambda x: tf.raw_ops.DepthwiseConv2dNative(
        input=x, filter=tf.ones([3, 3, 8, 1]), strides=strides, padding="SAME", **more
    )


def pool(op, size, strides=None, **more):
    return lambda x: op(
        x,
        size,
        strides or size,
        more.get("padding", "VALID"),
        more.get("data_format", "NHWC" if len(size) == 4 else "NDHWC"),
    )


def gradient(function):
    def step(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(x)
        return tape.gradient(y, x)

    return step


FORWARD = {
    "conv": (conv(2), X),
    "conv, channels first": (conv(2, data_format="NCHW"), X),
    "conv, dilated": (conv(2, dilations=2), X),
    "conv, grouped": (conv(2, groups=2), X),
    "conv, over the batch": (conv(2, strides=[2, 1, 1, 1]), X),
    "conv3d": (conv(3), VOLUME),
    "conv3d, channels first": (conv(3, data_format="NCDHW"), VOLUME),
    "conv3d, dilated": (conv(3, dilations=[1, 2, 2, 2, 1]), VOLUME),
    "depthwise": (depthwise([1, 2, 2, 1]), X),
    "depthwise, uneven": (depthwise([1, 1, 2, 1]), X),
    "depthwise, channels first": (depthwise([1] * 4, data_format="NCHW"), X),
    "max, padded": (
        pool(tf.nn.max_pool2d, [1, 2, 2, 1], padding=[[0, 0], [1, 1], [1, 1], [0, 0]]),
        X,
    ),
    "max, overlapping channels": (pool(tf.nn.max_pool2d, [1, 1, 1, 4], [1, 1, 1, 2]), X),
    "max, channels and rows": (pool(tf.nn.max_pool2d, [1, 2, 2, 4]), X),
    "max3d, channels": (pool(tf.nn.max_pool3d, [1, 1, 1, 1, 4]), VOLUME),
}
for kind, op in ("max", tf.nn.max_pool2d), ("mean", tf.nn.avg_pool2d):
    FORWARD[kind] = pool(op, [1, 2, 2, 1]), X
    FORWARD[f"{kind}, channels first"] = pool(op, [1, 1, 2, 2], data_format="NCHW"), X
    FORWARD[f"{kind}, channels"] = pool(op, [1, 1, 1, 4]), X
    FORWARD[f"{kind}, batch"] = pool(op, [2, 1, 1, 1]), X
CASES = FORWARD | {f"{name}, gradient": (gradient(f), x) for name, (f, x) in FORWARD.items()}


def traced(name, xla):
    function, shape = CASES[name]
    return tf.function(function, jit_compile=xla, autograph=False).get_concrete_function(
        tf.TensorSpec(shape)
    )


def really_runs(name, xla):
    try:
        traced(name, xla)(tf.ones(CASES[name][1]))
    except tf.errors.OpError:
        return False
    return True


@pytest.fixture(scope="module")
def without_onednn():
    environment = os.environ | {"TF_ENABLE_ONEDNN_OPTS": "0"}
    return json.loads(subprocess.check_output([sys.executable, __file__], env=environment))


@pytest.mark.parametrize("name", CASES)
def test_on_a_cpu_without_onednn(name, without_onednn):
    result = placelab.explain(traced(name, False), gpus=0)
    assert (result.runs and not result["warnings"]) == without_onednn[name]


@pytest.mark.parametrize("name", CASES)
def test_in_xla(name):
    assert placelab.explain(traced(name, True), gpus=0).runs == really_runs(name, True)


if __name__ == "__main__":
    print(json.dumps({name: really_runs(name, False) for name in CASES}))
