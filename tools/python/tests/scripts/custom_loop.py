"""Trains with a GradientTape, and without fit()."""

import argparse

import keras
import numpy as np
import tensorflow as tf


class Classifier(keras.Model):
    def __init__(self):
        super().__init__()
        self.hidden = keras.layers.Dense(2048, activation="relu", dtype="float64", name="hidden")
        self.scores = keras.layers.Dense(10)

    def call(self, x):
        return self.scores(self.hidden(x))


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--batch", type=int, default=32)
    batch = parser.parse_args().batch
    random = np.random.default_rng(0)
    examples = random.random((500, 784), np.float32), random.integers(10, size=500)
    data = tf.data.Dataset.from_tensor_slices(examples).shuffle(500).batch(batch)
    model, optimizer = Classifier(), keras.optimizers.SGD(0.01)
    loss_of = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    accuracy = keras.metrics.SparseCategoricalAccuracy()

    @tf.function
    def train_step(x, y):
        with tf.GradientTape() as tape:
            logits = model(x, training=True)
            loss = loss_of(y, logits)
        optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
        accuracy.update_state(y, logits)
        return loss

    print("Training")
    for x, y in data:
        print(float(train_step(x, y)))
    print("Done")


if __name__ == "__main__":
    main()
