"""Public reports of placement trouble, each reduced to a small model of our own.

A case returns `(model, examples, options)` for `placelab.explain`. Its docstring has the reference
and the right answer for TensorFlow 2.22 and Keras 3.16, on one GPU unless the options say
otherwise. `tf#N` is an issue of tensorflow/tensorflow. A Keras model's file is its step as traced
where Keras sees a GPU.

An expectation has any of:
    alarm     a pattern that some problem or warning must match; without it there may be no problem
    on        op -> the devices, between spaces, of the step's nodes of that op
    never     a pattern that no entry of `bodies`, and no assumption of the step, may match
    without   ops that the step may not have
    copies    [from, to, bytes], each a different copy of the step
    runs      whether the step runs, once it is placed
    fits      whether the step fits
    peak      the bytes of a tensor that the report must list in a device's peak
"""

import collections
import contextlib
import json
import re
import shutil
import subprocess
import tempfile
from unittest import mock

import keras
import numpy as np
import placelab
import pytest
import tensorflow as tf
from compare import BIN
from keras import layers

CASES = {}
MIB = 2**20


def case(graph=False, **expected):
    """`graph` writes a GraphDef, since a SavedModel made with no GPU would lose its variables'
    devices.
    """

    def register(make):
        CASES[make.__name__] = make, graph, expected
        return make

    return register


def ones(*shape, dtype="float32"):
    return np.ones(shape, dtype)


def training(stack, x, y, jit_compile="auto", **options):
    model = keras.Sequential([keras.Input(x.shape[1:], dtype=x.dtype.name), *stack])
    model.compile("sgd", "mse", jit_compile=jit_compile)
    return model, (x, y), {"training": True, **options}


# XLA cannot compile it.


@case(runs=False, alarm="MaxPoolWithArgmax")
def pool_with_argmax(jit_compile="auto"):
    """tf#103438. Keras turns XLA on for a GPU. Must name MaxPoolWithArgmax as not compilable."""
    pool = layers.Lambda(
        lambda x: tf.nn.max_pool_with_argmax(x, 2, 2, "SAME")[0], output_shape=(8, 8, 4)
    )
    return training([layers.Conv2D(4, 1), pool], ones(2, 16, 16, 3), ones(2, 8, 8, 4), jit_compile)


@case(runs=False, alarm="ResizeNearestNeighborGrad")
def resize_gradient():
    """tf#60203. The forward op compiles. Must name ResizeNearestNeighborGrad as not compilable."""

    @tf.function(jit_compile=True)
    def step(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            loss = tf.reduce_sum(tf.image.resize(x, [32, 32], "nearest") ** 2)
        return tape.gradient(loss, x)

    return step, (ones(2, 16, 16, 4),), {}


@case(on={"ExtractImagePatches": "GPU:0"})
def patches_gradient():
    """tf#59058. Since mended: it compiles, so no failure may be claimed."""

    @tf.function(jit_compile=True)
    def step(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            patches = tf.image.extract_patches(x, [1, 2, 2, 1], [1, 2, 2, 1], [1] * 4, "VALID")
            loss = tf.reduce_sum(patches**2)
        return tape.gradient(loss, x)

    return step, (ones(2, 8, 8, 3),), {}


@case(runs=False, alarm="EagerPyFunc")
def python_in_xla():
    """tf#51493. Must name EagerPyFunc as not compilable."""
    step = tf.function(lambda x: tf.py_function(np.sort, [x], tf.float32) * 2, jit_compile=True)
    return step, (ones(8),), {}


@case(runs=False, alarm="Range")
def size_from_random_data():
    """tf#122057. Every op has an XLA kernel. Must say that Range's limit is not known when
    compiling.
    """

    @tf.function(jit_compile=True)
    def step(x):
        lengths = tf.random.uniform([4], 1, 9, tf.int32)
        return tf.reduce_sum(tf.cast(tf.sequence_mask(lengths), tf.float32)) * x

    return step, (ones(),), {}


@case(runs=False, alarm="TensorList")
def tape_outside_xla_loop():
    """tf#108080. Must say that the loop's TensorList would have to leave the compiled function."""
    rnn = layers.SimpleRNN(4)
    rnn.build((2, 5, 3))
    forward = tf.function(lambda x: rnn(x), jit_compile=True)

    @tf.function
    def step(x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(forward(x))
        return tape.gradient(loss, [weight.value for weight in rnn.trainable_weights])

    return step, (ones(2, 5, 3),), {}


@case(runs=False, alarm="counter")
def int32_counter_in_xla():
    """tf#61458. Must say that 'counter' is on the CPU, where a function compiled for the GPU cannot
    reach it.
    """
    weights = tf.Variable(ones(8, 8), name="weights")
    counter = tf.Variable(0, name="counter")

    @tf.function(jit_compile=True)
    def step(x):
        counter.assign_add(1)
        return x @ weights

    return step, (ones(4, 8),), {}


# The kernel exists, and rejects these attributes.


@case(runs=False, alarm="MaxPool")
def pool_over_channels():
    """tf#636. MaxPool lands on the GPU, whose kernel cannot pool over depth. Must say that it will
    fail.
    """
    return (
        tf.function(lambda x: tf.nn.max_pool2d(x, [1, 1, 1, 4], [1, 1, 1, 4], "VALID")),
        (ones(2, 8, 8, 8),),
        {},
    )


@case(alarm="NCHW")
def channels_first_on_cpu():
    """gmalivenko/onnx2keras#60. Without oneDNN the CPU's MaxPool rejects NCHW. Must warn of it."""
    step = tf.function(lambda x: tf.nn.max_pool2d(x, 2, 2, "VALID", "NCHW"))
    return step, (ones(2, 3, 8, 8),), {"gpus": 0}


# Keras builds another graph where there is a GPU.


@case(on={"CudnnRNNV3": "GPU:0"}, without=["LoopCond", "TensorListSetItem"])
def lstm_with_dropout():
    """keras-team/keras#19644. Since mended: the step has CudnnRNNV3, and no loop."""
    return training([layers.LSTM(128, dropout=0.1)], ones(16, 500, 64), ones(16, 128), machine="t4")


@case(alarm="(?i)recurrent_dropout|cudnn", without=["CudnnRNNV3"])
def lstm_with_recurrent_dropout():
    """tf#38236. About 25 times slower. Must name recurrent_dropout as what rules cuDNN out."""
    return training(
        [layers.LSTM(128, recurrent_dropout=0.1)], ones(16, 500, 64), ones(16, 128), machine="t4"
    )


@case(fits=False, never="makes 10 trips")
def long_recurrence():
    """Our own enlargement of tf#38236. The tape keeps over 17 GiB, and the backward loop makes 500
    trips too.
    """
    return training(
        [layers.LSTM(512, recurrent_dropout=0.1)], ones(2048, 500, 1), ones(2048, 512), machine="t4"
    )


# Part of it runs on the CPU, or is copied.


@case(
    on={"ResizeBicubic": "CPU:0", "ResizeBicubicGrad": "CPU:0", "Conv2D": "GPU:0"},
    copies=[
        ["GPU:0", "CPU:0", 2 * MIB],
        ["CPU:0", "GPU:0", 8 * MIB],
        ["GPU:0", "CPU:0", 8 * MIB],
        ["CPU:0", "GPU:0", 2 * MIB],
    ],
)
def bicubic_upsampling():
    """tf#83877. Must put ResizeBicubic and its gradient on the CPU, with four copies. Bilinear has
    GPU kernels.
    """
    stack = [
        layers.Conv2D(16, 1),
        layers.UpSampling2D(2, interpolation="bicubic"),
        layers.Conv2D(1, 1),
    ]
    return training(
        stack, ones(8, 64, 64, 3), ones(8, 128, 128, 1), jit_compile=False, machine="t4"
    )


@case(
    on={"ScaleAndTranslate": "CPU:0"},
    copies=[["GPU:0", "CPU:0", 6 * MIB], ["CPU:0", "GPU:0", 3 * MIB // 2]],
)
def antialiased_resize():
    """tf#39246. Must put ScaleAndTranslate on the CPU. The remedy is antialias=False."""
    step = tf.function(lambda x: tf.image.resize(x * 2, [128, 128], antialias=True) + 1)
    return step, (ones(8, 256, 256, 3),), {}


@case(on={"ResourceSparseApplyAdagradV2": "GPU:0", "ResourceGather": "GPU:0"})
def sparse_update(op="ResourceSparseApplyAdagradV2"):
    """tf#47368. Since mended for Adagrad: all is on the GPU."""
    table, slot = tf.Variable(ones(100, 8), name="table"), tf.Variable(ones(100, 8), name="slot")
    extra = {"epsilon": 1e-7} if "Adagrad" in op else {"momentum": 0.9}

    @tf.function
    def step(ids):
        rows = tf.gather(table, ids)
        getattr(tf.raw_ops, op)(
            var=table.handle, accum=slot.handle, lr=0.1, grad=rows, indices=ids, **extra
        )
        return rows

    step.keep = [table, slot]
    return step, (ones(4, dtype="int64"),), {}


@case(on={"ResourceApplyAdam": "GPU:0"})
def slots_used_by_handle():
    """Our own variant of tf#47368, with a stock optimizer. All is on the GPU, so no failure may be
    claimed.
    """
    weights = tf.Variable(ones(8, 8), name="weights")
    optimizer = tf.compat.v1.train.AdamOptimizer()

    @tf.function
    def step(x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(x @ weights)
        optimizer.apply_gradients([(tape.gradient(loss, weights), weights)])
        return loss

    step.get_concrete_function(tf.TensorSpec([4, 8]))
    step.keep = optimizer.variables()
    return step, (ones(4, 8),), {}


@case(graph=True, on={"ResourceGather": "CPU:0"}, copies=[["CPU:0", "GPU:0", 25 * MIB]])
def table_pinned_to_cpu():
    """tf#44194. Must put ResourceGather on the CPU with its table, and list the rows' copy."""
    with tf.device("CPU:0"):
        table = tf.Variable(ones(50_000, 128), name="table")
    step = tf.function(lambda ids: tf.reduce_sum(tf.gather(table, ids) ** 2))
    return step, (ones(256, 200, dtype="int64"),), {}


@case(never="(Reduce|Scan)Dataset.*on the host")
def loop_over_dataset():
    """tf#35165. Since mended: the loop's function is placed on all devices. Must not say it is on
    the host.

    This rests on TensorFlow's source alone (`use_default_device` in reduce_dataset_op.cc).
    """
    kernel = tf.Variable(ones(3, 3, 8, 8), name="kernel")

    @tf.function
    def epoch():
        total = 0.0
        for x in tf.data.Dataset.from_tensors(tf.ones([4, 32, 32, 8])).repeat(10):
            total += tf.reduce_sum(tf.nn.conv2d(x, kernel, 1, "SAME"))
        return total

    return epoch, (), {"machine": "t4"}


@case(graph=True, on={"CollectiveGatherV2": "GPU:0 GPU:1", "Pad": "CPU:0 GPU:0 GPU:1"})
def mirrored_embedding(devices=("GPU:0", "GPU:1")):
    """tf#53160. Now gathered by collectives. Must show them on both GPUs, and their int64 Pad on
    the CPU.
    """
    strategy = tf.distribute.MirroredStrategy(devices)
    with strategy.scope():
        table = tf.Variable(ones(50_000, 64), name="table")

    def replica(ids):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.gather(table, ids) ** 2)
        gradient = tf.distribute.get_replica_context().all_reduce("SUM", tape.gradient(loss, table))
        return tf.reduce_sum(gradient.values)

    step = tf.function(
        lambda ids: strategy.experimental_local_results(strategy.run(replica, (ids,)))
    )
    return step, (ones(4096, dtype="int64"),), {"gpus": 2}


@case(on={"MatMul": "GPU:1"}, copies=[["GPU:0", "GPU:1", 4 * MIB]])
def loaded_model_on_second_gpu():
    """tf#55441. The weights stay on GPU:0 whatever the caller's scope. Must list their copy to
    GPU:1.
    """
    module = tf.Module()
    module.weights = tf.Variable(ones(1024, 1024), name="weights")
    module.apply = tf.function(
        lambda x: x @ module.weights, input_signature=[tf.TensorSpec([8, 1024])]
    )
    with tempfile.TemporaryDirectory() as folder:
        tf.saved_model.save(module, folder)
        loaded = tf.saved_model.load(folder)

    @tf.function
    def step(x):
        with tf.device("GPU:1"):
            return loaded.apply(x)

    return step, (ones(8, 1024),), {"gpus": 2}


@case(copies=[["CPU:0", "GPU:0", 32 * 224 * 224 * 3 * 4]])
def host_input_each_call():
    """tf#60883. Must list the input's 18.4 MiB copy to the GPU, which every call repeats."""
    model = keras.Sequential(
        [keras.Input((224, 224, 3)), layers.Rescaling(2.0), layers.GlobalAveragePooling2D()]
    )
    return model, (ones(32, 224, 224, 3),), {"machine": "t4"}


# It does not fit.


@case(fits=False, peak=8192 * MIB)
def attention_over_pixels(jit_compile=False):
    """titu1994/keras-attention-augmented-convs#5. Must not fit, and name the 8 GiB [32,4,4096,4096]
    scores.
    """
    x = keras.Input((4096, 32))
    model = keras.Model(x, layers.MultiHeadAttention(4, 8)(x, x))
    model.compile("sgd", "mse", jit_compile=jit_compile)
    return model, (ones(32, 4096, 32), ones(32, 4096, 32)), {"training": True, "machine": "t4"}


# Writing and judging.


@contextlib.contextmanager
def keras_sees_gpu():
    """Keras asks in two places: for jit_compile="auto", and for cuDNN."""
    card = [tf.config.PhysicalDevice("/physical_device:GPU:0", "GPU")]
    with (
        mock.patch.object(tf.config, "list_physical_devices", return_value=card),
        mock.patch("keras.src.backend.tensorflow.rnn._is_gpu_available", return_value=True),
    ):
        yield


def as_function(model, options):
    if not isinstance(model, keras.Model):
        return model
    call = (
        (lambda *data: model.train_step(data)) if options.get("training") else (lambda x: model(x))
    )
    step = tf.function(call, jit_compile=model.jit_compile is True)
    step.keep = [layer.lookup_table for layer in model.layers if hasattr(layer, "lookup_table")]
    return step


def specs(examples):
    return [tf.TensorSpec(x.shape, x.dtype, f"input{i}") for i, x in enumerate(examples)]


def write(name, folder):
    """Write a case's input, and return the arguments for it."""
    make, graph, _ = CASES[name]
    keras.backend.clear_session()
    if graph:
        path = folder / f"{name}.pb"
        with tf.Graph().as_default() as built:
            step, examples, options = make()
            inputs = [tf.compat.v1.placeholder(x.dtype, x.shape, x.name) for x in specs(examples)]
            fetches = [y.op.name for y in tf.nest.flatten(step(*inputs))]
        path.write_bytes(built.as_graph_def(add_shapes=True).SerializeToString())
        flags = ["--soft", "--fetch", *dict.fromkeys(fetches)]
    else:
        path, flags = folder / name, []
        with keras_sees_gpu():
            model, examples, options = make()
            step = as_function(model, options)
            signature = step.get_concrete_function(*specs(examples))
        module = tf.Module()
        module.held = [list(signature.variables), getattr(step, "keep", [])]
        outer = tf.function(
            lambda *inputs: {
                f"output{i}": y for i, y in enumerate(tf.nest.flatten(signature(*inputs)))
            }
        )
        tf.saved_model.save(module, path, outer.get_concrete_function(*specs(examples)))
        shutil.rmtree(path / "variables")  # They are never read.
    flags += [
        word
        for key in ("gpus", "machine")
        if key in options
        for word in (f"--{key}", str(options[key]))
    ]
    return [path, *flags]


def faults(report, expected):
    """What a report lacks or gets wrong, by the key of the expectation."""
    found = {}
    alarms = [json.dumps(problem) for problem in report["problems"]] + report.get("warnings", [])
    if "runs" in expected and report["runs"] != expected["runs"]:
        found["runs"] = "the step is said to run"
    if "alarm" in expected and not any(re.search(expected["alarm"], text) for text in alarms):
        found["other alarm" if report["problems"] else "alarm"] = (
            f"nothing says {expected['alarm']!r}"
        )
    foreseen = "out_of_memory" if expected.get("fits") is False else None
    others = [problem for problem in report["problems"] if problem["code"] != foreseen]
    if "alarm" not in expected and others:
        found["false alarm"] = others[0]["message"]
    devices = collections.defaultdict(set)
    for node in report["nodes"] + report.get("enclosed", []):
        if node["in_step"]:
            devices[node["op"]].add(brief(node["device"]))
    for op, device in expected.get("on", {}).items():
        if devices[op] != set(device.split()):
            found[f"on {op}"] = f"{sorted(devices[op]) or 'absent'}, not {device}"
    found |= {f"without {op}": "present" for op in expected.get("without", []) if devices[op]}
    step = report.get("step") or {}
    for text in [f"{body['node']}: {body['text']}" for body in report.get("bodies", [])] + step.get(
        "assumptions", []
    ):
        if "never" in expected and re.search(expected["never"], text):
            found["never"] = text
    listed = collections.Counter(
        (brief(c["from"]), brief(c["to"]), c["bytes"]) for c in report.get("copies", [])
    )
    if missing := collections.Counter(map(tuple, expected.get("copies", []))) - listed:
        found["copies"] = f"not listed: {list(missing)}"
    if "fits" in expected and step.get("fits") != expected["fits"]:
        found["fits"] = str(step.get("fits"))
    if "peak" in expected and not re.search(
        rf"\b{expected['peak']}\b", json.dumps(step.get("peak_tensors"))
    ):
        found["peak"] = "the tensor is not listed"
    return found


def brief(device):
    return str(device).rpartition("device:")[2]


@pytest.mark.parametrize("name", CASES)
def test_as_a_file(name, tmp_path):
    command = [BIN / "placelab", "explain", *write(name, tmp_path), "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    report = json.loads(done.stdout)
    assert not faults(report, CASES[name][2])
    assert done.returncode == (not report["runs"])


@pytest.mark.parametrize("name", CASES)
def test_as_a_live_object(name):
    make, _, expected = CASES[name]
    keras.backend.clear_session()
    with placelab.target(gpus=2 if "GPU:1" in str(expected) else 1):
        model, examples, options = make()
        assert not faults(placelab.explain(model, *examples, **options).to_dict(), expected)
