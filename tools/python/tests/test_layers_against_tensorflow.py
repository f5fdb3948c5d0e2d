"""Seeded random convolutions, pools and chains of foldable ops, with TensorFlow as the oracle.

Its CPU kernels refuse some layouts and dilations, so the oracle is XLA, or NHWC and a transpose.
"""

import random

import numpy as np
import placelab
import pytest

tf = pytest.importorskip("tensorflow")


def run(function, inputs, virtual_gpus):
    with tf.Graph().as_default() as graph:
        fed = [tf.compat.v1.placeholder(x.dtype, [None] * x.ndim) for x in inputs]
        result = function(*fed)
    session = placelab.Session(graph, virtual_gpus, gpus=0)
    return session.run(result, {t.name: x for t, x in zip(fed, inputs, strict=True)})


def assert_close(found, expected, note=""):
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype), note
    np.testing.assert_allclose(
        found, expected, 0, 1e-5 * np.abs(expected).max(initial=0), err_msg=note
    )


class RandomWindow:
    def __init__(self, seed):
        rng, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.op = ["Conv2D", "Conv2D", "DepthwiseConv2dNative", "MaxPool", "AvgPool"][seed % 5]
        pools = self.op.endswith("Pool")
        self.size = [rng.choice([1, 2, 3, 3, 5]) for _ in "hw"]
        self.strides = [rng.choice([1, 1, 2, 3]) for _ in "hw"]
        self.dilations = [1 if pools else rng.choice([1, 1, 2, 3]) for _ in "hw"]
        self.groups, depth = rng.choice([1, 1, 2, 4]), rng.choice([1, 3, 8, 17])
        each = rng.choice([1, 2, 5, 16])
        if self.op == "DepthwiseConv2dNative":
            self.groups, depth, self.strides[1] = self.groups * depth, 1, self.strides[0]
        if seed % 25 == 0:  # Wide, as in real networks.
            self.size, self.strides, self.dilations = [3, 3], [1, 1], [1, 1]
            self.groups, depth, each = 1, 64, 128
        self.padding = rng.choice(["SAME", "VALID", "EXPLICIT"][: 2 if self.op == "AvgPool" else 3])
        self.pads = [[rng.randrange(size) for _ in "ba"] for size in self.size]
        self.first = rng.random() < 0.4
        sides = [
            (size - 1) * rate + rng.randint(1, 12) if self.padding != "SAME" else rng.randint(1, 15)
            for size, rate in zip(self.size, self.dilations, strict=True)
        ]
        shapes = [(rng.choice([0, 1, 1, 2, 3]), *sides, self.groups * depth)]
        if self.op == "Conv2D":
            shapes.append((*self.size, depth, self.groups * each))
        elif not pools:
            shapes.append((*self.size, self.groups, each))
        self.inputs = [self.numbers.standard_normal(shape, np.float32) for shape in shapes]

    def apply(self, first, x, *filters):
        def by_axis(pair, other):
            return [other, other, *pair] if first else [other, *pair, other]

        attrs = {
            "strides": by_axis(self.strides, 1),
            "padding": self.padding,
            "data_format": "NCHW" if first else "NHWC",
        }
        if self.padding == "EXPLICIT":
            attrs["explicit_paddings"] = np.ravel(by_axis(self.pads, [0, 0])).tolist()
        if filters:
            attrs |= {"filter": filters[0], "dilations": by_axis(self.dilations, 1)}
        else:
            attrs["ksize"] = by_axis(self.size, 1)
        attrs["value" if self.op == "AvgPool" else "input"] = (
            tf.transpose(x, [0, 3, 1, 2]) if first else x
        )
        y = getattr(tf.raw_ops, self.op)(**attrs)
        return tf.transpose(y, [0, 2, 3, 1]) if first else y

    def expected(self):
        compiled = len(self.inputs) > 1
        return tf.function(self.apply, jit_compile=compiled, autograph=False)(
            False, *self.inputs
        ).numpy()


@pytest.mark.parametrize("first_seed", range(0, 200, 50))
def test_random_convolutions_and_pools(first_seed):
    for seed in range(first_seed, first_seed + 50):
        case = RandomWindow(seed)
        expected = case.expected()
        for virtual_gpus in (0, 1):
            found = run(lambda *x, case=case: case.apply(case.first, *x), case.inputs, virtual_gpus)
            assert_close(found, expected, f"seed {seed}, {virtual_gpus} GPUs")


class RandomChains(tf.Module):
    """Products, each followed by ops that may or may not be foldable into it."""

    def __init__(self, seed):
        self.seed = seed

    def __call__(self, x):
        rng, numbers = random.Random(self.seed), np.random.default_rng(self.seed)

        def weights(*shape):
            return numbers.standard_normal(shape, np.float32)

        def operand():
            return weights(*rng.choice([(), (1,), (4,), (4,), (1, 1, 4), (6, 1), (6, 6, 4)]))

        def normalised(x):
            statistics = [weights(4), weights(4), weights(4), weights(4) ** 2 + 0.1]
            return tf.compat.v1.nn.fused_batch_norm(x, *statistics, is_training=False)[0]

        products = [
            lambda x: tf.nn.conv2d(x, weights(3, 3, 4, 4) / 6, 1, "SAME"),
            lambda x: tf.nn.conv2d(
                tf.pad(x, [[0, 0], [0, 2], [1, 1], [0, 0]]), weights(3, 3, 4, 4) / 6, 1, "VALID"
            ),
            lambda x: tf.nn.depthwise_conv2d(x, weights(3, 3, 4, 1) / 3, [1] * 4, "SAME"),
            lambda x: tf.matmul(x, weights(4, 4) / 2),
            lambda x: tf.einsum("abcd,de->abce", x, weights(4, 4) / 2),
        ]
        others = [
            tf.nn.relu,
            tf.nn.relu6,
            tf.nn.silu,
            normalised,
            lambda x: tf.nn.bias_add(x, weights(4)),
            lambda x: x + operand(),
            lambda x: operand() * x,
            lambda x: x - operand(),
            lambda x: x + rng.choice(values),
            lambda x: rng.choice(values) + x,
            lambda x: x * tf.sigmoid(rng.choice(values)),
            lambda x: x + tf.reduce_mean(rng.choice(values), [1, 2], keepdims=True),
        ]
        values = [x]
        for _ in range(4):
            values.append(rng.choice(products)(rng.choice(values[-2:])))
            for _ in range(rng.randint(0, 4)):
                values.append(rng.choice(others)(values[-1]))
        return {"last": values[-1], "other": rng.choice(values)}


def test_folding_changes_no_result(tmp_path):
    module, spec = tf.Module(), tf.TensorSpec([None, 6, 6, 4], name="x")
    chains = {f"seed_{seed}": RandomChains(seed) for seed in range(60)}
    signatures = {
        name: tf.function(chain.__call__, autograph=False).get_concrete_function(spec)
        for name, chain in chains.items()
    }
    tf.saved_model.save(module, str(tmp_path), signatures)
    for virtual_gpus in (0, 1):
        session = placelab.Session(tmp_path, virtual_gpus, gpus=0)
        for batch in (2, 0, 3):
            x = np.random.default_rng(batch).standard_normal((batch, 6, 6, 4), np.float32)
            given = x.copy()
            for name, chain in chains.items():
                found = session.run(name, {"x": x})
                # TensorFlow gives some convolutions of an empty batch the wrong shape.
                for key, rows in chain(
                    tf.constant(x if batch else np.ones_like(x, shape=(1, 6, 6, 4)))
                ).items():
                    assert_close(found[key], rows.numpy()[:batch], f"{name}, {key}, batch {batch}")
            np.testing.assert_array_equal(x, given)


def looped(x, y):
    items = tf.TensorArray(x.dtype, tf.shape(x)[0], element_shape=None).unstack(x)
    return items.write(1, items.read(0) + y[2]).stack()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: tf.concat([x, y[:, :0], y], 1),
        lambda x, y: tf.einsum("abc,adc->dab", x, y),
        lambda x, y: tf.einsum("...c,...c->...", x, y),
        lambda x, y: tf.einsum("aac->ca", x[:, :3]),
        lambda x, y: tf.matmul(x[:1], y, adjoint_a=True),
        lambda x, y: tf.matmul(x, y[0], adjoint_b=True),
        lambda x, y: tf.where(x[0] > 0, x, y[..., :1]),
        lambda x, y: tf.gather(x, tf.cast(y[:, 0] > 0, "int64"), axis=2, batch_dims=1),
        lambda x, y: (
            tf.cast(tf.reduce_any(x > 1, 1), x.dtype) - tf.cast(tf.reduce_all(y > -1, 1), x.dtype)
        ),
        lambda x, y: tf.reduce_prod(x, [0, 2]) + tf.reduce_min(y, [0, -1]),
        lambda x, y: tf.nn.gelu(x) + tf.nn.selu(y) + tf.nn.softplus(x) + tf.nn.leaky_relu(y, 1.5),
        looped,
    ],
)
def test_other_ops(function, dtype):
    inputs = list(np.random.default_rng(0).standard_normal((2, 3, 4, 5)).astype(dtype))
    expected = tf.function(function, autograph=False)(*inputs).numpy()
    for virtual_gpus in (0, 1):
        assert_close(run(function, inputs, virtual_gpus), expected)
