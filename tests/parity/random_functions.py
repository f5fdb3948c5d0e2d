"""Seeded random functions, of which XLA cannot compile about a third."""

import random
from collections.abc import Callable
from typing import Any

import tensorflow as tf

SHAPE = [4, 4]
Stage = Callable[[Any], Any]


def as_image(x: Any) -> Any:
    return x[None, ..., None]


def total(x: Any, other: Any) -> Any:
    return x + tf.reduce_sum(tf.cast(other, tf.float32))


def whole(x: Any, dtype: Any = tf.int32) -> Any:
    return tf.cast(tf.abs(x), dtype)


# Each takes a matrix, and gives a tensor of numbers.
USUAL: list[Stage] = [
    *(tf.tanh, tf.nn.softmax, tf.nn.gelu, tf.transpose, tf.cumsum, tf.sort, tf.argmax, tf.shape),
    *(tf.linalg.inv, tf.math.lgamma, lambda x: tf.where(x > 0), lambda x: x @ x),
    lambda x: tf.linalg.qr(x)[0],
    lambda x: tf.unique(x[0])[0],
    lambda x: tf.boolean_mask(x, x[0] > 0),
    lambda x: tf.gather(x, whole(x[0]) % 4),
    lambda x: tf.abs(tf.signal.rfft(x)),
    lambda x: tf.random.normal(tf.shape(x)),
    lambda x: tf.random.shuffle(x),
    lambda x: tf.image.resize(as_image(x), [8, 8]),
    lambda x: tf.image.resize(as_image(x), [8, 8], "nearest"),
    lambda x: tf.nn.max_pool2d(as_image(x), 2, 2, "SAME"),
    lambda x: tf.nn.conv2d(as_image(x), tf.ones([3, 3, 1, 2]), 1, "SAME"),
    lambda x: tf.math.unsorted_segment_sum(x, [0, 1, 0, 1], 2),
    lambda x: tf.debugging.check_numerics(x, "x"),
    lambda x: tf.TensorArray(tf.float32, 2).write(0, x).write(1, x).stack(),
    lambda x: tf.strings.to_number(tf.strings.as_string(tf.shape(x))),
    lambda x: [tf.strings.as_string(x), x][1],
    lambda x: whole(x, tf.uint8) // 2,
    lambda x: tf.square(tf.cast(x, tf.bfloat16)),
]
RARE: list[Stage] = [
    *(tf.linalg.det, tf.linalg.expm, tf.math.bessel_i0, tf.linalg.pinv),
    lambda x: tf.linalg.lu(x)[0],
    lambda x: tf.strings.length(tf.strings.as_string(x)),
    lambda x: tf.numpy_function(abs, [x], tf.float32),
    lambda x: tf.py_function(abs, [x], tf.float32, name="python"),
    lambda x: tf.image.resize(as_image(x), [8, 8], "bicubic"),
    lambda x: tf.image.resize(as_image(x), [2, 2], "area"),
    lambda x: tf.nn.max_pool_with_argmax(as_image(x), 2, 2, "SAME")[0],
    lambda x: tf.nn.max_pool2d(as_image(x), 2, 2, [[0, 0], [1, 1], [1, 1], [0, 0]]),
    lambda x: tf.math.segment_sum(x, [0, 0, 1, 1]),
    lambda x: tf.sparse.reduce_sum(tf.sparse.from_dense(x)),
    lambda x: tf.random.poisson([], x),
    lambda x: [tf.print(x), x][1],
    lambda x: [tf.Assert(x[0, 0] > 0, [x]), x][1],
    lambda x: tf.math.top_k(whole(x, tf.int8))[0],
    lambda x: tf.nn.relu6(whole(x, tf.uint16)),
    lambda x: tf.cond(x[0, 0] > 0, lambda: x, lambda: x[0]),
    lambda x: tf.while_loop(
        lambda y: tf.shape(y)[0] < 9, lambda y: [tf.concat([y, y], 0)], [x], [tf.TensorShape(None)]
    )[0],
]
# Each gives a small number, and each takes one.
COUNTS: list[Stage] = [
    lambda x: tf.shape(x)[0] // 2,
    lambda x: tf.size(x) // 8,
    lambda x: tf.constant(1) + 1,
    lambda x: tf.random.uniform([], 1, 3, tf.int32),
]
SIZED: list[Callable[[Any, Any], Any]] = [
    lambda x, n: tf.range(n),
    lambda x, n: tf.fill([n], 1.0),
    lambda x, n: tf.tile(x, [n, 1]),
    lambda x, n: tf.one_hot(whole(x), n),
    lambda x, n: tf.pad(x, [[n, 0], [0, 0]]),
    lambda x, n: x[n],
    lambda x, n: x[::n],
    lambda x, n: tf.slice(x, [n, 0], [1, 1]),
    lambda x, n: tf.math.top_k(x, n)[0],
    lambda x, n: tf.roll(x, n, 0),
]


def chain(rng: random.Random, depth: int, weights: Any) -> Stage:
    stages = [stage(rng, depth, weights) for _ in range(rng.randint(1, 3))]

    def apply(x: Any) -> Any:
        for each in stages:
            x = tf.ensure_shape(each(x), SHAPE)
        return x

    return apply


def stage(rng: random.Random, depth: int, weights: Any) -> Stage:
    kinds = {"usual": 10, "rare": 2.2, "sized": 2, "variable": 1}
    kinds |= dict.fromkeys(["branch", "loop", "call", "gradient"], float(depth > 0))
    [kind] = rng.choices(list(kinds), list(kinds.values()))
    op, count, sized = (
        rng.choice(RARE if kind == "rare" else USUAL),
        rng.choice(COUNTS),
        rng.choice(SIZED),
    )
    if kind in ("usual", "rare"):
        return lambda x: total(x, op(x))
    if kind == "sized":
        return lambda x: total(x, sized(x, count(x)))
    if kind == "variable":
        return lambda x: x @ weights.assign_add(x)
    first, second = chain(rng, depth - 1, weights), chain(rng, depth - 1, weights)
    limit, uses_counter = rng.choice([None, 3]), rng.random() < 0.3

    def trip(i: Any, x: Any) -> tuple[Any, Any]:
        return i + 1, total(first(x), sized(x, i) if uses_counter else 0)

    def gradient(x: Any) -> Any:
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = first(x)
        return tape.gradient(y, x)

    nested: dict[str, Stage] = {
        "branch": lambda x: tf.cond(x[0, 0] > 0, lambda: first(x), lambda: second(x)),
        "loop": lambda x: tf.while_loop(lambda i, _: i < 3, trip, (1, x), maximum_iterations=limit)[
            1
        ],
        "call": tf.function(first, autograph=False),
        "gradient": gradient,
    }
    return nested[kind]


def random_function(seed: int, weights: Any) -> Any:
    """A concrete function that asks to be compiled. `weights` is a variable of SHAPE."""
    rng = random.Random(seed)
    while True:
        body = chain(rng, 2, weights)
        more = [tf.TensorSpec([], tf.string)] * (rng.random() < 0.02)
        function = tf.function(lambda x, *_, f=body: f(x), jit_compile=True, autograph=False)
        try:
            return function.get_concrete_function(tf.TensorSpec(SHAPE), *more)
        except (LookupError, TypeError, ValueError, NotImplementedError):
            continue  # TensorFlow cannot even trace it, as for an op with no gradient.
