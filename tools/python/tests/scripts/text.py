"""Sorts sentences into two classes, with a tf.data pipeline."""

import argparse

import keras
import tensorflow as tf
from keras import layers

parser = argparse.ArgumentParser()
parser.add_argument("--batch", type=int, default=32)
batch = parser.parse_args().batch

sentences = ["a fine film", "a dull film", "fine acting", "dull and long"] * 50
raw = tf.data.Dataset.from_tensor_slices((sentences, [1, 0, 1, 0] * 50)).shuffle(200).batch(batch)
vectorize = layers.TextVectorization(max_tokens=1000, output_sequence_length=40)
vectorize.adapt(raw.map(lambda text, label: text))
data = raw.map(lambda text, label: (vectorize(text), label), num_parallel_calls=tf.data.AUTOTUNE)
data = data.cache().prefetch(tf.data.AUTOTUNE)

tokens = keras.Input((None,), dtype="int64")
x = layers.Embedding(1000, 64)(tokens)
x = layers.Bidirectional(layers.LSTM(64, recurrent_dropout=0.1))(x)
model = keras.Model(tokens, layers.Dense(1, activation="sigmoid")(x))
model.compile("adam", "binary_crossentropy", metrics=["accuracy"])
print("Training")
model.fit(data, epochs=2, callbacks=[keras.callbacks.EarlyStopping("loss")])
print("Done")
