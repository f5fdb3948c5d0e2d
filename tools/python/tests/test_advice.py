"""Advice is right for the Keras that is installed, and following it does no harm."""

import numpy as np
import placelab
import pytest

tf = pytest.importorskip("tensorflow")
keras = pytest.importorskip("keras")
layers = keras.layers
LARGE = tf.TensorSpec([1024, 2048]), tf.TensorSpec([1024, 1])


def fix_of(result, code):
    return next((finding["fix"] for finding in result.findings if finding["code"] == code), "")


def network(width, kind=keras.Sequential, library=keras):
    dense = library.layers.Dense
    return kind([library.Input((width,)), dense(width, "relu"), dense(1, dtype="float32")])


def step_on(model, optimizer, x, y, advice=""):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean((model(x, training=True) - y) ** 2)
        if "loss = optimizer.scale_loss(loss)" in advice:
            loss = optimizer.scale_loss(loss)
    weights = model.trainable_weights
    optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights, strict=True))
    return {"loss": loss}


def with_own_step(width, advice=""):
    class Own(keras.Sequential):
        def train_step(self, data):
            return step_on(self, self.optimizer, *data[:2], advice)

    model = network(width, Own)
    model.compile(keras.optimizers.SGD(0.02), "mse")
    return model, model.train_on_batch


def with_own_loop(width, advice=""):
    model, optimizer = network(width), keras.optimizers.SGD(0.02)
    if "LossScaleOptimizer" in advice:
        optimizer = keras.mixed_precision.LossScaleOptimizer(optimizer)
    return model, tf.function(lambda x, y: step_on(model, optimizer, x, y, advice))


@pytest.mark.parametrize("make", [with_own_step, with_own_loop])
def test_a_step_of_ones_own_still_learns_after_the_advice_on_mixed_precision(make):
    with placelab.target():
        model, step = make(2048)
        result = placelab.explain(model if make is with_own_step else step, *LARGE, machine="t4")
    advice = fix_of(result, "no_mixed_precision")
    assert "mixed_float16" in advice and "scale_loss" in advice and "cast" in advice
    assert ("LossScaleOptimizer" in advice) == (make is with_own_loop)
    x = np.random.default_rng(0).standard_normal((64, 16), np.float32)
    y, errors = x.sum(1, keepdims=True), []
    for policy, followed in ("float32", ""), ("mixed_float16", advice):
        keras.utils.set_random_seed(0)
        keras.mixed_precision.set_global_policy(policy)
        try:
            model, step = make(16, followed)
        finally:
            keras.mixed_precision.set_global_policy("float32")
        for _ in range(100):
            step(x, y)
        errors.append(np.mean((model(x) - y) ** 2))
    assert errors[1] < 1.5 * errors[0] < 0.1 * y.var()


def test_loss_scaling_is_advised_to_whoever_needs_it():
    def advice(model, *examples, code="no_mixed_precision", **options):
        found = fix_of(placelab.explain(model, *examples, machine="t4", **options), code)
        assert "mixed_float16" in found
        return found

    class Delegating(keras.Sequential):
        def train_step(self, data):
            return super().train_step(data)

    with placelab.target():
        for kind in keras.Sequential, Delegating:
            model = network(2048, kind)
            model.compile("sgd", "mse")
            assert "scale_loss" not in advice(model, *LARGE)
        own, _ = with_own_step(2048)
        assert "scale_loss" not in advice(own, LARGE[0])
        assert "scale_loss" in advice(own, *LARGE, batch=10**6, code="out_of_memory")
        notes = placelab.fit(own, *LARGE, machines="t4", precision="mixed_float16")["notes"]
        assert "scale_loss" in str(notes)
        assert "scale_loss" in advice(with_own_loop(2048)[1].get_concrete_function(*LARGE))


def test_keras_2_has_other_names_for_loss_scaling():
    old = pytest.importorskip("tf_keras")
    model, optimizer = network(2048, old.Sequential, old), old.optimizers.SGD()
    result = placelab.explain(lambda x, y: step_on(model, optimizer, x, y), *LARGE, machine="t4")
    advice = fix_of(result, "no_mixed_precision")
    assert "tf_keras.mixed_precision" in advice and "get_unscaled_gradients" in advice

    def minimizing(x, y):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((model(x) - y) ** 2)
        optimizer.minimize(loss, model.trainable_weights, tape=tape)

    advice = fix_of(placelab.explain(minimizing, *LARGE, machine="t4"), "no_mixed_precision")
    assert "LossScaleOptimizer" in advice and "get_scaled_loss" not in advice
    model.compile("sgd", "mse")
    assert "scaled" not in fix_of(
        placelab.explain(model, *LARGE, machine="t4"), "no_mixed_precision"
    )


def test_precision_gives_the_figures_of_a_model_that_has_that_policy():
    def card(policy, asked):
        keras.mixed_precision.set_global_policy(policy)
        try:
            with placelab.target():
                model = keras.Sequential(
                    [keras.Input((1024,)), layers.Dense(1024, "relu"), layers.Dense(10)]
                )
                model.compile("adam", "mse")
        finally:
            keras.mixed_precision.set_global_policy("float32")
        return placelab.fit(model, training=True, batch=256, machines="t4", precision=asked).cards[
            0
        ]

    for own, other in ("float32", "mixed_float16"), ("mixed_float16", "float32"):
        real, asked = card(own, own), card(other, own)
        for key in "peak_bytes", "time_us":
            assert asked[key] == pytest.approx(real[key], rel=0.1)


@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
@pytest.mark.parametrize("training", [True, False])
def test_dropout_is_named_just_where_it_rules_cudnn_out(kind, training):
    def explain(**options):
        with placelab.target():
            model = keras.Sequential([keras.Input((5, 8)), getattr(layers, kind)(4, **options)])
            model.compile("sgd", "mse")
        return placelab.explain(model, training=training, batch=8)

    result = explain(dropout=0.2)
    uses_cudnn = any(node["op"].startswith("CudnnRNN") for node in result.nodes)
    assert ("because of dropout=0.2" in result.verdict) != uses_cudnn
    assert (
        "does not rule cuDNN out" in fix_of(explain(recurrent_dropout=0.2), "no_cudnn")
    ) == uses_cudnn


def test_determinism_turns_xla_off_only_if_keras_does():
    def build():
        with placelab.target():
            model = keras.Sequential(
                [keras.Input((8, 8, 3)), layers.Conv2D(4, 3), layers.MaxPooling2D()]
            )
            model.compile("sgd", "mse")
        return model

    def is_compiled(model, **options):
        result = placelab.explain(model, training=True, batch=8, **options)
        return any(node["fate"] == "compiled" for node in result["enclosed"])

    early = build()
    as_if = is_compiled(early, deterministic=True)
    tf.config.experimental.enable_op_determinism()
    try:
        late = build()
        assert is_compiled(late) == late.jit_compile == as_if
        assert is_compiled(early) == early.jit_compile
    finally:
        from tensorflow.python.framework import config

        config.disable_op_determinism()


def test_steps_per_execution_is_advised_only_where_a_small_dataset_still_trains():
    model = network(4)
    model.compile("sgd", "mse")
    advice = fix_of(placelab.explain(model, training=True, batch=4, machine="t4"), "small_step")
    model.compile("sgd", "mse", steps_per_execution=32)
    try:
        trains = bool(model.fit(np.ones((40, 4)), np.ones(40), batch_size=4, verbose=0).history)
    except TypeError:
        trains = False
    assert "larger batch" in advice and ("steps_per_execution" in advice) == trains


def checked(x):
    tf.debugging.assert_non_negative(x)
    return x


@pytest.mark.parametrize(
    "function",
    [
        checked,
        lambda x: tf.cond(x > 3, lambda: checked(x), lambda: x),
        lambda x: tf.image.resize_with_crop_or_pad(tf.ones((x + 1, 3, 3)), 2, 2),
        lambda x: checked(x) + tf.random.uniform([], 0, 9, tf.int64),
        lambda x: tf.cond(x > 3, lambda: tf.random.uniform([]), lambda: 0.0),
        lambda x: tf.function(checked)(x),
    ],
)
@pytest.mark.parametrize("tunes", [True, False])
def test_a_warning_on_a_pipeline_is_given_just_where_tensorflow_does_not_mend_it(function, tunes):
    from tensorflow.python.data.experimental.ops.testing import assert_next

    options = tf.data.Options()
    options.autotune.enabled = tunes

    def becomes(dataset):
        try:
            return bool(list(dataset.with_options(options)))
        except tf.errors.InvalidArgumentError:
            return False

    source = tf.data.Dataset.range(5)
    result = placelab.explain(source.map(function).with_options(options))
    warnings = [each["code"] for each in result.findings if each["severity"] == "warning"]
    assert ("serial_map" not in warnings) == becomes(
        source.apply(assert_next(["ParallelMap"])).map(function)
    )
    assert ("no_prefetch" not in warnings) == becomes(
        source.apply(assert_next(["FiniteSkip", "Prefetch"])).skip(1)
    )
