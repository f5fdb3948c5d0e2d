"""Checks and verdicts that a CI job relies on, and a model that is as it was after them."""

import json

import numpy as np
import placelab
import pytest

tf = pytest.importorskip("tensorflow")
keras = pytest.importorskip("keras")
layers = keras.layers
X, Y = np.ones((8, 4), "float32"), np.ones((8, 1), "float32")


def compiled(*parts, **options):
    model = keras.Sequential(list(parts))
    model.compile("adam", "mse", **options)
    return model


def store(result, folder):
    (folder / "baseline.json").write_text(json.dumps(result.to_dict()))
    return folder / "baseline.json"


def test_assert_placement_passes_a_step_of_which_all_runs_on_the_gpu():
    with placelab.target():
        model = compiled(
            keras.Input((100,), dtype="int32"),
            layers.Embedding(2000, 64),
            layers.LSTM(128),
            layers.Dense(1),
        )
    result = placelab.assert_placement(model, {"*": "GPU"}, training=True, batch=64)
    assert result.verdict.startswith("All of the training step runs on the GPU")
    assert any("CPU" in node["device"] and node["in_step"] for node in result.nodes)


def test_a_tolerance_is_written_as_on_the_command_line(tmp_path):
    def check(side, **options):
        return placelab.check(lambda x: x @ x, tf.TensorSpec([side, side]), machine="t4", **options)

    baseline = store(check(4096, fail_on="error"), tmp_path)
    for ambiguous in 10, 1, -0.1, "ten", float("nan"):
        with pytest.raises(placelab.Error, match=r"10% or 0.1"):
            check(4096, baseline=baseline, tolerance=ambiguous)
    check(8192, baseline=baseline, tolerance="1000%")
    with pytest.raises(placelab.PlacementError, match="time grew"):
        check(8192, baseline=baseline, tolerance="10%")


def test_a_baseline_knows_a_layer_whatever_number_keras_gives_it(tmp_path):
    def build(*activations):
        with placelab.target():
            stack = [
                layers.LSTM(4, activation, return_sequences=True) for activation in activations
            ]
            return keras.Sequential([keras.Input((5, 8)), *stack])

    keras.utils.clear_session()
    baseline = store(placelab.explain(build("tanh", "relu"), batch=8), tmp_path)
    for _ in range(5):  # Past lstm_9.
        assert (
            placelab.check(build("tanh", "relu"), batch=8, baseline=baseline)["differences"] == []
        )
    for worse in ("relu", "relu"), ("relu", "tanh"):
        with pytest.raises(placelab.PlacementError, match="New warning"):
            placelab.check(build(*worse), batch=8, baseline=baseline)


@pytest.mark.parametrize("examples", [(), (np.ones((2, 16)), np.ones((2, 16)))])
def test_a_fixed_batch_is_said_to_be_fixed(examples):
    model = compiled(keras.Input(batch_shape=(2, 16)), layers.Dense(16))
    result = placelab.explain(model, *examples, training=True, batch=65536, machine="t4")
    assert result["model"]["batch"] == 2 and "fixed at 2" in result.verdict
    assert "at a batch of 2." in " ".join(str(result).split())
    cards = placelab.fit(model, *examples, training=True, batch=65536, machines="t4")
    assert cards["batch"] == 2 and cards.cards[0]["max_batch"] is None


@pytest.mark.parametrize(
    "name", ["/job:localhost/replica:0/task:0/device:CPU:0", "/physical_device:CPU:0", "cpu"]
)
def test_any_name_of_a_device_gives_one_verdict(name):
    model = keras.Sequential([keras.Input((20, 8)), layers.LSTM(16)])
    verdicts = {
        placelab.explain(model, batch=4, devices=[each]).verdict for each in ("CPU:0", name)
    }
    assert verdicts == {"The prediction step runs on the CPU, as the machine has no GPU."}


def test_a_model_from_a_laptop_gets_the_figures_with_and_without_xla(tmp_path):
    def build():
        return compiled(
            keras.Input((64, 64, 3)),
            layers.Conv2D(32, 3),
            layers.LayerNormalization(),
            layers.Activation("gelu"),
            layers.GlobalAvgPool2D(),
        )

    def step_text(model):
        text = str(placelab.explain(model, training=True, batch=256, machine="t4"))
        return text.split("Step: ")[1].split(" (")[0]

    with placelab.target():
        there = step_text(build())
    laptop = build()
    laptop.save(tmp_path / "m.keras")
    for model in laptop, tmp_path / "m.keras":
        options = {"training": True, "batch": 256, "machine": "t4"}
        for verdict in (
            placelab.explain(model, **options).verdict,
            placelab.fit(model, **options).verdict,
        ):
            assert "XLA" in verdict and there in verdict and step_text(laptop) in verdict


def test_a_pcie_card_sums_gradients_over_pcie():
    model = compiled(keras.Input((4096,)), layers.Dense(4096))
    names = ["A100-SXM4-40GB", "NVIDIA A100-PCIE-40GB"]
    cards = placelab.fit(model, training=True, gpus=4, machines=names).cards
    times = {card["machine"]: card["all_reduce_us"] for card in cards}
    # Each card sends one and a half times the gradients, and PCIe 4 carries under 32 GB/s.
    assert times["a100"] < 1.5 * 4 * 4096**2 / 32e3 < times["a100-pcie"]


class Pair(keras.Model):
    """Built by its first call, with a second optimizer and a step that keeps its own trace."""

    def __init__(self):
        super().__init__()
        self.first, self.last = layers.Dense(4), layers.Dense(1)
        self.other = keras.optimizers.Adam()

    def call(self, x):
        return self.last(self.first(x))

    @tf.function
    def train_step(self, data):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((self(data[0]) - data[1]) ** 2)
        self.other.apply(tape.gradient(loss, self.trainable_weights), self.trainable_weights)
        return {"loss": loss}


def frozen_at_first(library=keras):
    dense = library.layers.Dense
    model = library.Sequential([library.Input((4,)), dense(4), dense(1)])
    model.layers[0].trainable = False
    model.compile("adam", "mse", metrics=["mae"])

    def train():
        model.layers[0].trainable = True
        return model.fit(X, Y, epochs=2, verbose=0).history

    return model, model, train


def with_keras_2():
    return frozen_at_first(pytest.importorskip("tf_keras"))


def subclassed():
    model = Pair()
    model.compile("sgd")
    return model, model, lambda: model.fit(X, Y, epochs=2, verbose=0).history


def own_loop():
    model = keras.Sequential([layers.Reshape((2, 2)), layers.LSTM(1)])
    optimizer, cached = keras.optimizers.Adam(), []

    @tf.function
    def step(x, y):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((model(x) - y) ** 2)
        cached[:] = cached or model.trainable_weights
        optimizer.apply(tape.gradient(loss, cached), cached)
        return loss

    return model, step, lambda: [float(step(X, Y)) for _ in range(2)]


@pytest.mark.parametrize("make", [frozen_at_first, with_keras_2, subclassed, own_loop])
def test_training_goes_on_as_if_nothing_had_looked(make):
    outcomes = []
    for looks in False, True:
        keras.utils.set_random_seed(0)
        if make is with_keras_2:
            pytest.importorskip("tf_keras").utils.set_random_seed(0)
        model, step, train = make()
        if looks:
            was_built = model.built
            placelab.explain(step, X, Y, machine="t4")
            precision = ["float32", "mixed_float16"] * (make is frozen_at_first)
            placelab.fit(step, X, Y, machines="t4", precision=precision)
            assert model.built == was_built or step is not model
        outcomes.append((train(), model.get_weights()))
    np.testing.assert_equal(*outcomes)


def test_a_private_name_that_has_moved_is_an_error_and_no_wrong_answer(monkeypatch):
    with placelab.target():
        model = compiled(keras.Input((4,)), layers.Dense(1))
    owner = next(kind for kind in type(model).__mro__ if "jit_compile" in vars(kind))
    monkeypatch.setattr(owner, "jit_compile", property(lambda _: True, lambda *_: None))
    del vars(model)["_jit_compile"]
    assert "compiled by XLA" in placelab.explain(model, batch=8).verdict
    monkeypatch.undo()
    dataset = tf.data.Dataset.range(4).batch(2)
    del vars(dataset)["_batch_size"]
    with pytest.raises(placelab.Error, match="has moved '_batch_size'"):
        placelab.explain(lambda x: x, dataset)
