"""Keras 3 steps as concrete functions, with jit_compile off, for copies.py and tf_xla.py.

Keras asks whether there is a GPU as it traces. `trace(name, sees_gpu=True)` answers yes.
"""

import contextlib
from collections.abc import Callable
from typing import Any

import keras
import placelab
import tensorflow as tf
from keras import layers

BATCH = 32


def resnet50() -> Any:
    return keras.applications.ResNet50(weights=None, classifier_activation=None)


def cnn() -> Any:
    blocks = [
        [layers.Conv2D(n, 3), layers.BatchNormalization(), layers.ReLU(), layers.MaxPool2D()]
        for n in (32, 64)
    ]
    head = [layers.Flatten(), layers.Dropout(0.5), layers.Dense(10)]
    return keras.Sequential([keras.Input((28, 28, 1)), *blocks[0], *blocks[1], *head])


def lstm() -> Any:
    tokens = keras.Input((50,), dtype="int32")
    return keras.Model(
        tokens, layers.Dense(10)(layers.LSTM(64)(layers.Embedding(1000, 32)(tokens)))
    )


def transformer() -> Any:
    tokens = keras.Input((64,), dtype="int32")
    x = layers.Embedding(1000, 128)(tokens)
    for _ in range(2):
        attended = layers.MultiHeadAttention(4, 32, dropout=0.1)(x, x, use_causal_mask=True)
        x = layers.LayerNormalization()(x + attended)
        widened = layers.Dropout(0.1)(layers.Dense(512, activation="gelu")(x))
        x = layers.LayerNormalization()(x + layers.Dense(128)(widened))
    return keras.Model(tokens, layers.Dense(10)(layers.GlobalAveragePooling1D()(x)))


def recommender() -> Any:
    inputs = [keras.Input((1,), dtype="string", name=name) for name in ("user", "item")]
    words = [str(i) for i in range(1000)]
    towers = [layers.Embedding(1001, 32)(layers.StringLookup(vocabulary=words)(x)) for x in inputs]
    hidden = layers.Dense(64, activation="relu")(layers.Flatten()(layers.Concatenate()(towers)))
    return keras.Model(inputs, layers.Dense(10)(hidden))


MODELS: dict[str, Callable[[], Any]] = {
    make.__name__: make for make in (resnet50, cnn, lstm, transformer, recommender)
}
_alive: list[Any] = []  # A function does not keep its variables.


def trace(name: str, sees_gpu: bool = False, batch: int | None = BATCH) -> Any:
    """A model's name gives its inference, and with "_train" after it a step of Adam."""
    keras.backend.clear_session()
    model = MODELS[name.removesuffix("_train")]()
    _alive[:] = [model]
    specs = [tf.TensorSpec((batch, *i.shape[1:]), i.dtype) for i in model.inputs]
    x = specs if len(specs) > 1 else specs[0]
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile("adam", loss, metrics=["accuracy"], jit_compile=False)

    def train(inputs: Any, labels: Any) -> Any:
        return model.train_step((inputs, labels))

    def predict(inputs: Any) -> Any:
        return model(inputs, training=False)

    gpu = placelab.target()
    with gpu if sees_gpu else contextlib.nullcontext():
        if not name.endswith("_train"):
            return tf.function(predict).get_concrete_function(x)
        model.optimizer.build(model.trainable_variables)
        return tf.function(train).get_concrete_function(x, tf.TensorSpec([batch], tf.int32))
