"""Session loads a SavedModel as TensorFlow's loaders do, or refuses it by name."""

import contextlib

import numpy as np
import placelab
import pytest

tf = pytest.importorskip("tensorflow")
keras = pytest.importorskip("keras")
v1 = tf.compat.v1


@contextlib.contextmanager
def saving(folder):
    """Yields a function that takes signatures, as (inputs, outputs) by name."""

    def save(main_op=None, legacy_init_op=None, **signatures):
        session.run(v1.global_variables_initializer())
        defined = {k: v1.saved_model.predict_signature_def(*v) for k, v in signatures.items()}
        if legacy_init_op is not None:
            v1.add_to_collection("legacy_init_op", legacy_init_op)
        builder = v1.saved_model.Builder(str(folder))
        builder.add_meta_graph_and_variables(session, ["serve"], defined, main_op=main_op)
        builder.save()

    with tf.Graph().as_default(), v1.Session() as session:
        yield save


def assert_agrees(folder, *calls):
    """Each call is a signature's name, and its feeds."""
    ours = placelab.Session(folder, gpus=0)
    with tf.Graph().as_default(), v1.Session() as session:
        signatures = v1.saved_model.load(session, ["serve"], str(folder)).signature_def
        for name, feeds in calls:
            inputs, outputs = signatures[name].inputs, signatures[name].outputs
            fed = {inputs[key].name: value for key, value in feeds.items()}
            expected = session.run({key: info.name for key, info in outputs.items()}, fed)
            found = ours.run(name, feeds)
            for key, value in expected.items():
                np.testing.assert_allclose(found[key], value, 1e-5, 1e-6)


@pytest.mark.parametrize(
    ("op", "update"),
    [
        ("Assign", lambda state, total: v1.assign(state, total)),
        ("AssignAdd", lambda state, total: v1.assign_add(state, total)),
        ("ScatterMax", lambda state, total: v1.scatter_max(state, [0], total)),
        (
            "ApplyGradientDescent",
            lambda s, t: tf.raw_ops.ApplyGradientDescent(var=s, alpha=1.0, delta=t),
        ),
    ],
)
def test_an_update_through_a_reference_is_refused_by_name(tmp_path, op, update):
    with saving(tmp_path / "m") as save:
        x, state = v1.placeholder(tf.float32, [1]), v1.Variable([0.0], use_resource=False)
        total = state + x
        with tf.control_dependencies([update(state, total)]):
            y = tf.identity(total)
        save(serving_default=({"x": x}, {"y": y}))
    with pytest.raises(placelab.Error, match=op):
        placelab.Session(tmp_path / "m", gpus=0)


def test_an_update_of_a_resource_is_carried_from_call_to_call(tmp_path):
    with saving(tmp_path / "m") as save:
        x, state = v1.placeholder(tf.float32, []), v1.Variable(0.0, use_resource=True)
        total = state + x
        with tf.control_dependencies([state.assign(total)]):
            y = tf.identity(total)
        save(serving_default=({"x": x}, {"y": y}))
    assert_agrees(tmp_path / "m", *[("serving_default", {"x": 3})] * 3)


@pytest.mark.parametrize("kind", ["main_op", "legacy_init_op"])
@pytest.mark.parametrize("is_resource", [True, False])
def test_the_init_op_runs_or_is_refused(tmp_path, kind, is_resource):
    with saving(tmp_path / "m") as save:
        x = v1.placeholder(tf.float32, [])
        weight, average = (v1.Variable(value, use_resource=is_resource) for value in (1.0, 10.0))
        local = v1.Variable(5.0, collections=["local_variables"], use_resource=True)
        init = tf.group(weight.assign(average), local.initializer)
        save(**{kind: init}, serving_default=({"x": x}, {"y": x * weight + local}))
    if is_resource:
        assert_agrees(tmp_path / "m", ("serving_default", {"x": 2}))
    else:
        with pytest.raises(placelab.Error, match=r"Assign|VariableV2"):
            placelab.Session(tmp_path / "m", gpus=0)


def test_an_init_op_that_only_fills_a_table_is_in_no_ones_way(tmp_path):
    with saving(tmp_path / "m") as save:
        x, weight = v1.placeholder(tf.float32, []), v1.Variable(2.0)
        v1.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [1]), 0)
        save(main_op=v1.tables_initializer(), serving_default=({"x": x}, {"y": x * weight}))
    assert_agrees(tmp_path / "m", ("serving_default", {"x": 2}))


def test_signatures_may_start_in_the_middle_of_each_other(tmp_path):
    rng = np.random.default_rng(0)
    with saving(tmp_path / "m") as save:
        x = v1.placeholder(tf.float32, [None, 4])
        product = x @ v1.Variable(rng.standard_normal((4, 4), np.float32))
        left, right = tf.split(tf.nn.relu(product), 2, axis=1)
        outputs = {"y": left * right + v1.Variable(1.0)}
        save(
            serving_default=({"x": x}, outputs),
            head=({"x": product}, outputs),
            halves=({"x": x, "right": right}, outputs),
            features=({"x": x}, {"y": product}),
        )
    feeds = {"x": rng.standard_normal((3, 4), np.float32)}
    calls = [(name, feeds) for name in ("serving_default", "head", "features")]
    assert_agrees(tmp_path / "m", *calls, ("halves", {**feeds, "right": np.ones((3, 2))}))


@pytest.mark.parametrize("axis", [0, 1])
def test_a_partitioned_variable(tmp_path, axis):
    with saving(tmp_path / "m") as save:
        x = v1.placeholder(tf.float32, [None, 200])
        parts = v1.fixed_size_partitioner(3, axis)
        save(
            serving_default=(
                {"x": x},
                {"y": x @ v1.get_variable("w", [200, 70], partitioner=parts)},
            )
        )
    assert_agrees(tmp_path / "m", ("serving_default", {"x": np.eye(200, dtype="float32")}))


@pytest.mark.parametrize("shard_bytes", [700, 100_000])
def test_variables_that_were_sliced_to_fit_their_shards(tmp_path, shard_bytes):
    module, rng = tf.Module(), np.random.default_rng(0)
    shapes = [(9, 5, 7), (), (70_000 if shard_bytes > 1000 else 300,), (2, 400)]
    module.all = [tf.Variable(rng.standard_normal(shape, np.float32)) for shape in shapes]
    call = tf.function(lambda x: {str(i): v * x for i, v in enumerate(module.all)})
    policy = tf.train.experimental.MaxShardSizePolicy(shard_bytes)
    options = tf.saved_model.SaveOptions(experimental_sharding_callback=policy)
    tf.saved_model.save(module, tmp_path, call.get_concrete_function(tf.TensorSpec([])), options)
    found = placelab.Session(tmp_path, gpus=0).run("serving_default", 1.0)
    for i, variable in enumerate(module.all):
        np.testing.assert_array_equal(found[str(i)], variable)


def test_a_keras_model_that_tensorflow_saved_runs_and_serving_is_warned_of(tmp_path):
    layers, x = keras.layers, np.ones((2, 4), "float32")
    model = keras.Sequential(
        [keras.Input((4,)), layers.Dense(4), layers.Dense(4), layers.BatchNormalization()]
    )
    model.set_weights([w + i / 10 for i, w in enumerate(model.get_weights())])
    tf.saved_model.save(model, tmp_path / "saved")
    model.export(tmp_path / "exported")
    for folder in tmp_path / "saved", tmp_path / "exported":
        (found,) = placelab.Session(folder, gpus=0).run("serving_default", x).values()
        np.testing.assert_allclose(found, model(x), 1e-5)
        with tf.Graph().as_default(), v1.Session() as session:
            signature = v1.saved_model.load(session, ["serve"], str(folder)).signature_def[
                "serving_default"
            ]
            [given], [taken] = signature.inputs.values(), signature.outputs.values()
            try:
                fails = session.run(taken.name, {given.name: x}) is None
            except tf.errors.FailedPreconditionError:
                fails = True
        assert ("model.export" in placelab.explain(folder).verdict) == fails


def own_loss(truth, guess):
    return (truth - guess) ** 2


@pytest.mark.parametrize("compiled", [{"loss": own_loss}, {"loss": "mse", "metrics": [own_loss]}])
def test_a_file_whose_only_custom_part_is_for_training_still_predicts(tmp_path, compiled):
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(2)])
    model.compile("adam", jit_compile=False, **compiled)
    model.save(file := tmp_path / "m.keras")
    assert placelab.explain(file).verdict == "All of the prediction step runs on the GPU."
    (found,) = placelab.Session(file, gpus=0).run("serving_default", np.eye(2)).values()
    np.testing.assert_allclose(found, model(np.eye(2)), 1e-5)
    with pytest.raises(placelab.Error, match=r"only its prediction.*own_loss"):
        placelab.explain(file, training=True)
    file.write_bytes(file.read_bytes()[:-300])
    with pytest.raises(placelab.Error, match="cut short"):
        placelab.explain(file)
