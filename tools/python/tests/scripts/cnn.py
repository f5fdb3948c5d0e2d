"""A small image classifier, with augmentation inside the model."""

import argparse

import keras
import numpy as np
import tensorflow as tf
from keras import layers

parser = argparse.ArgumentParser()
parser.add_argument("--batch", type=int, default=32)
batch = parser.parse_args().batch

for gpu in tf.config.list_physical_devices("GPU"):
    tf.config.experimental.set_memory_growth(gpu, True)

random = np.random.default_rng(0)
images = random.random((500, 28, 28, 1))
labels = keras.utils.to_categorical(random.integers(10, size=500), 10)

model = keras.Sequential(
    [
        keras.Input((28, 28, 1)),
        layers.RandomRotation(0.1),
        layers.Conv2D(64, 3, activation="relu"),
        layers.MaxPooling2D(),
        layers.Conv2D(128, 3, activation="relu"),
        layers.Flatten(),
        layers.Dropout(0.5),
        layers.Dense(10, activation="softmax"),
    ]
)
model.summary()
model.compile(loss="categorical_crossentropy", optimizer="adam", metrics=["accuracy"])
print("Training")
try:
    model.fit(images, labels, batch_size=batch, epochs=2, validation_split=0.1)
finally:
    print("Done")
