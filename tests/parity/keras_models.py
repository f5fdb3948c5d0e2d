"""Keras models, each with an inference step and a training step, as GraphDefs."""

from collections.abc import Callable, Iterator
from typing import Any

import keras
import tensorflow as tf
from keras import layers

BATCH = 8


def resnet() -> Any:
    return keras.applications.ResNet50(weights=None)


def lstm() -> Any:
    return keras.Sequential(
        [
            keras.Input((20, 8)),
            layers.LSTM(16, return_sequences=True),
            layers.Bidirectional(layers.GRU(8)),
            layers.Dense(10),
        ]
    )


def transformer() -> Any:
    tokens = keras.Input((64,), dtype="int32")
    x = layers.Embedding(1000, 128)(tokens)
    attended = layers.MultiHeadAttention(4, 32, dropout=0.1)(x, x, use_causal_mask=True)
    x = layers.LayerNormalization()(x + attended)
    widened = layers.Dropout(0.1)(layers.Dense(512, activation="gelu")(x))
    x = layers.LayerNormalization()(x + layers.Dense(128)(widened))
    return keras.Model(tokens, layers.Dense(10)(layers.GlobalAveragePooling1D()(x)))


def embedding() -> Any:
    ids = keras.Input((4,), dtype="int64")
    return keras.Model(ids, layers.Dense(10)(layers.Flatten()(layers.Embedding(500, 16)(ids))))


MODELS: dict[str, Callable[[], Any]] = {
    make.__name__: make for make in (resnet, lstm, transformer, embedding)
}


def steps(name: str, batch: int = BATCH) -> Iterator[tuple[str, Any]]:
    """Concrete functions for "inference" and "training". Their variables live as long as this."""
    model = MODELS[name]()
    model.compile(
        "adam",
        keras.losses.SparseCategoricalCrossentropy(from_logits=name != "resnet"),
        jit_compile=False,
    )
    model.optimizer.build(model.trainable_variables)
    x = tf.TensorSpec((batch, *model.inputs[0].shape[1:]), model.inputs[0].dtype)

    def train(inputs: Any, labels: Any) -> Any:
        return model.train_step((inputs, labels))

    def train_from_dataset(inputs: Any, labels: Any) -> Any:
        data = tf.data.Dataset.from_tensor_slices((inputs, labels)).map(
            lambda ids, y: (ids % 500, y)
        )
        for pair in data.shuffle(8).batch(2).prefetch(1):
            model.train_step(pair)

    training = tf.function(train_from_dataset if name == "embedding" else train)
    yield "inference", tf.function(lambda inputs: model(inputs)).get_concrete_function(x)
    yield "training", training.get_concrete_function(x, tf.TensorSpec([batch], tf.int32))


def as_call(function: Any) -> Any:
    """A graph that makes the function's variables and calls it, as a SavedModel does.

    The package has its own, which the oracle's Python may be unable to import.
    """
    with tf.Graph().as_default() as graph:
        handles = {variable.handle.ref(): variable for variable in function.variables}
        inputs = [
            tf.compat.v1.placeholder(t.dtype, t.shape)
            for t in function.inputs[: len(function.inputs) - len(function.captured_inputs)]
        ]
        for tensor in function.captured_inputs:
            if variable := [handles[tensor.ref()]] if tensor.ref() in handles else None:
                inputs.append(
                    tf.raw_ops.VarHandleOp(dtype=variable[0].dtype, shape=variable[0].shape)
                )
            elif tensor.dtype not in (tf.resource, tf.variant) and hasattr(tensor, "numpy"):
                inputs.append(tf.constant(tensor.numpy()))
            else:
                inputs.append(tf.compat.v1.placeholder(tensor.dtype, tensor.shape))
        function.add_to_graph(graph)
        tf.raw_ops.StatefulPartitionedCall(
            args=inputs, Tout=[t.dtype for t in function.outputs], f=function
        )
    return graph.as_graph_def()
