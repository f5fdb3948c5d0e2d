#!/usr/bin/env python3
"""The graph behind each published timing: a kernel as a text GraphDef, and a step by Keras.

    published_graphs.py CACHE < ROWS.json

As a program it writes those steps, which needs TensorFlow and Keras 3.
"""

import gc
import json
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any
from unittest import mock

Row = dict[str, Any]
Shape = tuple[int, ...]

BERT = {"BertBase": (12, 768), "BertLarge": (24, 1024)}
GRAPH_KEY = ("model", "variant", "size", "mode", "optimizer", "xla")
OPTIMIZERS = {  # Keras's name, and its options.
    "sgd": ("SGD", {}),
    "momentum": ("SGD", {"momentum": 0.9}),
    "rmsprop": ("RMSprop", {"momentum": 0.9}),
    "adam": ("Adam", {}),
}
TYPES = {"float32": "DT_FLOAT", "float16": "DT_HALF", "bfloat16": "DT_BFLOAT16"}
ELEMENTWISE = {"add": ("AddV2", 2), "mul": ("Mul", 2), "relu": ("Relu", 1), "tanh": ("Tanh", 1)}


def dtype_of(row: Row) -> str:
    return "float32" if row["precision"] == "tf32" else str(row["precision"])


def node(name: str, op: str, *inputs: str, **attrs: str) -> str:
    fields = [f'input: "{text}"' for text in inputs]
    fields += [f'attr {{ key: "{key}" value {{ {text} }} }}' for key, text in attrs.items()]
    return f'node {{ name: "{name}" op: "{op}" {" ".join(fields)} }}\n'


def one_op(op: str, dtype: str, operands: list[Shape | list[int]], **attrs: str) -> str:
    """The op "result". A tuple stands for a tensor of that shape, and a list for those sizes."""
    text = ""
    for port, operand in enumerate(operands):
        if isinstance(operand, list):
            value = f"dtype: DT_INT32 tensor_shape {{ dim {{ size: 4 }} }} int_val: {operand}"
            text += node(f"x{port}", "Const", dtype="type: DT_INT32", value=f"tensor {{ {value} }}")
        else:
            dims = " ".join(f"dim {{ size: {size} }}" for size in operand)
            text += node(f"x{port}", "Placeholder", dtype=dtype, shape=f"shape {{ {dims} }}")
    inputs = [f"x{port}" for port in range(len(operands))]
    return text + node("result", op, *inputs, T=dtype, **attrs)


def kernel(row: Row) -> str:
    """An elementwise op, a product, or one pass of a convolution."""
    n = {key: int(value) for key, value in row.items() if value.isdigit()}
    dtype = f"type: {TYPES[dtype_of(row)]}"
    if row.get("op") in ELEMENTWISE:
        op, count = ELEMENTWISE[row["op"]]
        return one_op(op, dtype, [(n["m"], n["n"])] * count)
    if "op" in row:
        return one_op("BatchMatMulV2", dtype, [(n["b"], n["m"], n["k"]), (n["b"], n["k"], n["n"])])
    if "pass" not in row:
        a, b = (n["m"], n["k"]), (n["k"], n["n"])
        flip_a, flip_b = (letter == "T" for letter in row["transposed"])
        flips = {"transpose_a": f"b: {flip_a}".lower(), "transpose_b": f"b: {flip_b}".lower()}
        return one_op(
            "MatMul", dtype, [a[::-1] if flip_a else a, b[::-1] if flip_b else b], **flips
        )

    x = (n["batch"], n["height"], n["width"], n["channels"])
    w = (n["filter_h"], n["filter_w"], n["channels"], n["filters"])
    pad_h, pad_w, stride = n["pad_h"], n["pad_w"], n["stride"]
    height, width = (x[1] + 2 * pad_h - w[0]) // stride + 1, (x[2] + 2 * pad_w - w[1]) // stride + 1
    y = (x[0], height, width, w[3])
    passes: dict[str, tuple[str, list[Shape | list[int]]]] = {
        "forward": ("Conv2D", [x, w]),
        "input_grad": ("Conv2DBackpropInput", [list(x), w, y]),
        "filter_grad": ("Conv2DBackpropFilter", [x, list(w), y]),
    }
    op, operands = passes[row["pass"]]
    return one_op(
        op,
        dtype,
        operands,
        strides=f"list {{ i: {[1, stride, stride, 1]} }}",
        padding='s: "EXPLICIT"',
        explicit_paddings=f"list {{ i: {[0, 0, pad_h, pad_h, pad_w, pad_w, 0, 0]} }}",
    )


def bert(depth: int, width: int, length: int) -> Any:
    """The encoder, with a head that points at one token."""
    import keras

    layers = keras.layers
    tokens = keras.Input((length,), dtype="int32")
    x = layers.LayerNormalization()(layers.Embedding(30522, width)(tokens))
    for _ in range(depth):
        y = layers.MultiHeadAttention(width // 64, 64, dropout=0.1)(x, x)
        x = layers.LayerNormalization()(x + layers.Dropout(0.1)(y))
        y = layers.Dense(width)(layers.Dense(4 * width, "gelu")(x))
        x = layers.LayerNormalization()(x + layers.Dropout(0.1)(y))
    return keras.Model(tokens, layers.Softmax()(layers.Flatten()(layers.Dense(1)(x))))


def build(row: Row) -> Any:
    import keras

    size = int(row["size"])
    if row["model"] in BERT:
        return bert(*BERT[row["model"]], size)
    model = getattr(keras.applications, row["model"])(weights=None, input_shape=(size, size, 3))

    def resnet_layer(layer: Any) -> Any:
        """Other ResNets have no biases, and version 1.5 strides in a block's second layer."""
        config = layer.get_config()
        if isinstance(layer, keras.layers.Conv2D):
            config["use_bias"] = False
            if row["variant"] == "v1.5" and layer.name[4] in "345" and "_block1_" in layer.name:
                config["strides"] = 2 if layer.name.endswith(("0_conv", "2_conv")) else 1
        return type(layer).from_config(config)

    return keras.models.clone_model(model, clone_function=resnet_layer) if row["variant"] else model


def fused_batch_norm(layer: Any, inputs: Any, training: bool = False, mask: Any = None) -> Any:
    """One cuDNN op, as in TensorFlow 1 and Keras 2. Keras 3 spells it out, for XLA to fuse."""
    import tensorflow as tf

    state = layer.moving_mean, layer.moving_variance
    y, *averages = tf.compat.v1.nn.fused_batch_norm(
        inputs,
        layer.gamma.value if layer.scale else tf.ones(inputs.shape[-1]),
        layer.beta.value,
        *(variable.value for variable in state),
        is_training=bool(training),
        exponential_avg_factor=1 - layer.momentum,
    )
    if training:
        for variable, average in zip(state, averages, strict=True):
            variable.assign(average)
    return y


def graph_path(row: Row, cache: Path) -> Path:
    return cache / ("-".join([*(row[key] for key in GRAPH_KEY), dtype_of(row)]) + ".pb")


def write_graph(row: Row, path: Path) -> None:
    """The step, with its batch size left open. In graph mode the weights take no memory."""
    import keras
    import tensorflow as tf

    gc.disable()  # Tracing makes many objects, and frees few until it is done.
    gc.collect()
    keras.backend.clear_session(free_memory=False)
    keras.config.disable_traceback_filtering()
    tf.debugging.disable_traceback_filtering()
    keras.config.set_dtype_policy("mixed_float16" if dtype_of(row) == "float16" else "float32")
    with tf.Graph().as_default() as graph:
        model, xla = build(row), row["xla"] == "yes"
        inputs = [tf.compat.v1.placeholder(model.inputs[0].dtype, model.input_shape, "samples")]
        if row["mode"] == "train":
            name, options = OPTIMIZERS[row["optimizer"]]
            optimizer = getattr(keras.optimizers, name)(**options)
            model.compile(optimizer, "sparse_categorical_crossentropy", auto_scale_loss=False)
            optimizer.build(model.trainable_variables)
            inputs.append(tf.compat.v1.placeholder(tf.int32, (None,), "labels"))

        def step(*data: Any) -> Any:
            if row["mode"] == "train":
                return model.train_step(data)["loss"]
            return model(*data, training=False)

        layer = keras.layers.BatchNormalization
        with mock.patch.object(layer, "call", layer.call if xla else fused_batch_norm):
            tf.identity(tf.function(step, jit_compile=xla, autograph=False)(*inputs), name="result")
    graph_def = tf.compat.v1.graph_util.extract_sub_graph(graph.as_graph_def(), ["result"])
    partial = path.with_suffix(".partial")
    partial.write_bytes(graph_def.SerializeToString())
    partial.replace(path)


def main() -> None:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    rows = {graph_path(row, Path(sys.argv[1])): row for row in json.load(sys.stdin)}
    print(f"Building {len(rows)} graphs in {sys.argv[1]}", file=sys.stderr)
    with ProcessPoolExecutor(min(os.cpu_count() or 1, 4)) as builders:
        list(builders.map(write_graph, rows.values(), rows))


if __name__ == "__main__":
    main()
