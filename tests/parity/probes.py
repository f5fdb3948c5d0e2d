"""A small call of each of Keras's layers and of each function of tf.image."""

import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers

BATCH = 5
Probe = tuple[str, Callable[..., Any], list[Any]]


def floats(*shape: int) -> Any:
    return tf.constant(np.random.default_rng(0).random(shape, np.float32))


def batch(*shape: int) -> Any:
    return floats(BATCH, *shape)


IMAGES, ROWS, SEQUENCES = batch(16, 12, 3), batch(6), batch(7, 4)
IDS = tf.cast(ROWS * 9, tf.int64)
WORDS = tf.constant([["a b"], ["c"], ["a"], ["d e f"], ["g"]])
BOXES = tf.constant([[0, 0, 0.5, 0.5], [0.1, 0.1, 0.9, 0.9], [0, 0, 0.5, 0.6]])

# These are bases, or wrap code that is not Keras's.
NO_OPS = "InputLayer InputSpec Layer Wrapper FlaxLayer JaxLayer TorchModuleWrapper TFSMLayer"
# For each argument that a constructor requires, or without which it does nothing.
ARGUMENTS: dict[str, Any] = {
    **{"units": 3, "filters": 2, "kernel_size": 3, "pool_size": 2, "output_size": 2, "n": 2},
    **{"rate": 0.2, "stddev": 0.1, "factor": 0.2, "activation": "gelu", "groups": 1},
    **{"height": 8, "width": 8, "height_factor": 0.2, "width_factor": 0.2, "max_number": 2},
    **{"x_factor": 0.2, "y_factor": 0.2, "input_dim": 10, "output_dim": 3, "num_bins": 4},
    **{"num_heads": 2, "key_dim": 3, "head_dim": 3, "num_query_heads": 2, "num_tokens": 10},
    **{"num_key_value_heads": 1, "axes": 1, "function": tf.abs},
}


def special_layers() -> dict[str, tuple[Any, Any]]:
    """Those whose arguments or inputs their names do not tell."""
    words = {"vocabulary": ["a", "b"]}
    boxes = {"boxes": batch(3, 4), "labels": batch(3)}
    return {
        "Bidirectional": (layers.Bidirectional(layers.GRU(3)), SEQUENCES),
        "Discretization": (layers.Discretization([0.5]), ROWS),
        "EinsumDense": (layers.EinsumDense("ab,bc->ac", 3), ROWS),
        "IntegerLookup": (layers.IntegerLookup(vocabulary=[1, 2], output_mode="count"), IDS),
        "MaxNumBoundingBoxes": (
            layers.MaxNumBoundingBoxes(2, bounding_box_format="xyxy"),
            {"images": IMAGES, "bounding_boxes": boxes},
        ),
        "MelSpectrogram": (layers.MelSpectrogram(64, 16), batch(256)),
        "Permute": (layers.Permute((2, 1)), SEQUENCES),
        "Pipeline": (layers.Pipeline([layers.RandomFlip()]), IMAGES),
        "RNN": (layers.RNN(layers.LSTMCell(3), return_sequences=True), SEQUENCES),
        "RandomPosterization": (layers.RandomPosterization(4), IMAGES),
        "Rescaling": (layers.Rescaling(2.0), IMAGES),
        "Reshape": (layers.Reshape((-1, 2)), SEQUENCES),
        "STFTSpectrogram": (layers.STFTSpectrogram("log", 32, window=None), batch(256, 1)),
        "SpectralNormalization": (layers.SpectralNormalization(layers.Dense(3)), ROWS),
        "StackedRNNCells": (layers.RNN([layers.GRUCell(3), layers.GRUCell(2)]), SEQUENCES),
        "StringLookup": (layers.StringLookup(**words, output_mode="multi_hot"), WORDS),
        "TextVectorization": (
            layers.TextVectorization(**words, ngrams=2, output_sequence_length=4),
            WORDS,
        ),
        "TimeDistributed": (layers.TimeDistributed(layers.Dense(3)), SEQUENCES),
    }


def input_of(name: str) -> Any:
    if name[-2:] in ("1D", "2D", "3D") or "DTranspose" in name:
        axes = int(next(letter for letter in name if letter.isdigit()))
        return batch(*[6] * (axes + ("LSTM" in name)), 3)
    for words, value in [
        ("Add Average Concatenate Dot Maximum Minimum Multiply Subtract", [ROWS, ROWS]),
        ("Attention AdditiveAttention", [SEQUENCES, SEQUENCES]),
        ("CategoryEncoding Embedding ReversibleEmbedding", IDS),
        ("HashedCrossing", [IDS[:, 0], IDS[:, 1]]),
        ("Hashing", WORDS),
        ("GRU LSTM SimpleRNN GRUCell LSTMCell SimpleRNNCell Masking", SEQUENCES),
        ("MultiHeadAttention GroupQueryAttention GroupedQueryAttention", SEQUENCES),
        ("RepeatVector", ROWS),
    ]:
        if name in words.split():
            return value
    return IMAGES


def inferred(layer: Any, like: Any, *flat: Any) -> Any:
    x = tf.nest.pack_sequence_as(like, flat)
    return layer(x, *[x] * ("value" in inspect.signature(layer.call).parameters), training=False)


def with_gradients(layer: Any, like: Any, *flat: Any) -> Any:
    x = tf.nest.pack_sequence_as(like, flat)
    more = [x] if "value" in inspect.signature(layer.call).parameters else []
    sources = [value for value in flat if value.dtype.is_floating]
    with tf.GradientTape() as tape:
        tape.watch(sources)
        results = tf.nest.flatten(layer(x, *more, training=True))
    sources += [weight.value for weight in layer.trainable_weights]
    if not results[0].dtype.is_floating:
        return results
    try:
        return results, tape.gradient(results[0], sources)
    except LookupError:  # TensorFlow has no gradient for one of its ops.
        return results


def keras_layers() -> Iterator[tuple[str, Any, Any]]:
    """Each with its name, and an input."""
    special = special_layers()
    kinds = {kind: name for name, kind in vars(layers).items() if inspect.isclass(kind)}
    for kind, name in kinds.items():
        if name in NO_OPS.split():
            continue
        if name in special:
            layer, x = special[name]
        else:
            parameters = inspect.signature(kind.__init__).parameters
            given = {
                key: value
                for key, value in ARGUMENTS.items()
                if key in parameters
                and (parameters[key].default in (inspect.Parameter.empty, None) or key == "groups")
            }
            layer, x = kind(**given), input_of(name)
            layer = layers.RNN(layer) if name.endswith("Cell") else layer
        yield name, layer, x
    for way in ("nearest", "bicubic", "lanczos3"):
        layer = layers.Resizing(8, 8, way, antialias=True)
        yield f"Resizing {way}", layer, IMAGES
    for name, activation in vars(keras.activations).items():
        if inspect.isfunction(activation) and name not in ("get", "serialize", "deserialize"):
            arguments = (0.5, 0.0) if name == "threshold" else ()
            layer = layers.Activation(lambda x, f=activation, rest=arguments: f(x, *rest))
            yield name, layer, ROWS


def keras_probes() -> Iterator[Probe]:
    for name, layer, x in keras_layers():
        yield name, functools.partial(with_gradients, layer, x), tf.nest.flatten(x)


def image_arguments() -> dict[str, list[Any]]:
    """The first is fed, and the others are constants."""
    one, scores, seed = IMAGES[0], floats(3), [1, 2]
    pixels = tf.cast(one * 255, tf.uint8)
    jpeg = tf.image.encode_jpeg(pixels)
    ranged = [IMAGES, 0.2, 0.5]
    return {
        **dict.fromkeys(["adjust_brightness", "adjust_contrast", "adjust_hue"], ranged[:2]),
        **dict.fromkeys(["adjust_saturation", "central_crop", "random_brightness"], ranged[:2]),
        **dict.fromkeys(["random_contrast", "random_saturation"], ranged),
        **dict.fromkeys(["resize_with_crop_or_pad", "resize_with_pad"], (IMAGES, 8, 20)),
        **dict.fromkeys(["encode_jpeg", "encode_png"], (pixels,)),
        **dict.fromkeys(["extract_jpeg_shape", "is_jpeg"], (jpeg,)),
        **dict.fromkeys(["psnr", "ssim"], (IMAGES, IMAGES, 1.0)),
        **{f"decode_{kind}": [jpeg] for kind in ("gif", "image", "jpeg", "png")},
        **{f"decode_{kind}": [jpeg] for kind in ("bmp", "jxl", "webp")},
        "adjust_jpeg_quality": [one, 50],
        "combined_non_max_suppression": [batch(3, 1, 4), batch(3, 2), 2, 3],
        "convert_image_dtype": [IMAGES, tf.uint8],
        "crop_and_resize": [IMAGES, BOXES, [0, 1, 0], [4, 6]],
        "crop_to_bounding_box": [IMAGES, 1, 2, 4, 6],
        "decode_and_crop_jpeg": [jpeg, [1, 2, 4, 6], 3],
        "draw_bounding_boxes": [IMAGES, batch(2, 4), floats(1, 3)],
        "extract_glimpse": [IMAGES, [4, 6], batch(2)],
        "extract_patches": [IMAGES, [1, 3, 2, 1], [1, 2, 2, 1], [1, 2, 1, 1], "VALID"],
        "generate_bounding_box_proposals": [
            IMAGES,
            batch(16, 12, 12),
            batch(5),
            floats(16, 12, 12),
        ],
        "grayscale_to_rgb": [batch(16, 12, 1)],
        "non_max_suppression": [BOXES, scores, 2],
        "non_max_suppression_overlaps": [floats(3, 3), scores, 2],
        "non_max_suppression_padded": [BOXES, scores, 2, 0.5, 0.0, True],
        "non_max_suppression_with_scores": [BOXES, scores, 2],
        "pad_to_bounding_box": [IMAGES, 1, 2, 20, 20],
        "random_crop": [one, [4, 6, 3]],
        "random_hue": ranged[:2],
        "random_jpeg_quality": [one, 20, 50],
        "resize": [IMAGES, [8, 20], "area"],
        "sample_distorted_bounding_box": [tf.shape(one), BOXES[None]],
        "ssim_multiscale": [batch(32, 32, 3), batch(32, 32, 3), 1.0, (0.5, 0.5)],
        "stateless_random_brightness": [IMAGES, 0.2, seed],
        "stateless_random_contrast": [*ranged, seed],
        "stateless_random_crop": [one, [4, 6, 3], seed],
        "stateless_random_flip_left_right": [IMAGES, seed],
        "stateless_random_flip_up_down": [IMAGES, seed],
        "stateless_random_hue": [IMAGES, 0.2, seed],
        "stateless_random_jpeg_quality": [one, 20, 50, seed],
        "stateless_random_saturation": [*ranged, seed],
        "stateless_sample_distorted_bounding_box": [tf.shape(one), BOXES[None], seed],
    }


def call_image(function: Any, rest: list[Any], x: Any) -> Any:
    with tf.GradientTape() as tape:
        if x.dtype.is_floating:
            tape.watch(x)
        results = tf.nest.flatten(function(x, *rest))
    try:
        differentiable = x.dtype.is_floating and results[0].dtype.is_floating
        return results, tape.gradient(results[0], x) if differentiable else None
    except LookupError:
        return results


def image_probes() -> Iterator[Probe]:
    arguments = image_arguments()
    for name, function in vars(tf.image).items():
        if inspect.isfunction(function):
            x, *rest = arguments.get(name, [IMAGES])
            yield f"tf.image.{name}", functools.partial(call_image, function, rest), [x]
