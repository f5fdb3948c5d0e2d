"""The step that Keras would run on the target, and what only the live model says about it."""

import contextlib
import functools
import inspect
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from placelab._errors import Error
from placelab._facts import Note
from placelab._functions import as_specs
from placelab._hooks import (
    COMPILED_FOR_TARGET,
    determinism_stops_xla,
    has_real_gpu,
    is_deterministic,
    keeping_seeds,
)
from placelab._layers import written_names
from placelab._observer import Observer


class Step(NamedTuple):
    function: Any
    notes: list[Note]
    lost_auto: bool
    """It was compiled where there is no GPU, and on the target "auto" would have meant XLA."""


def library_of(model: Any) -> Any:
    """Keras 3 or Keras 2, if the model is one of its layers; or else None."""
    found = (sys.modules.get(name) for name in ("keras", "tf_keras"))
    return next((k for k in found if k is not None and isinstance(model, k.layers.Layer)), None)


@functools.cache
@keeping_seeds()
def dropout_rules_out_cudnn(keras: Any) -> bool:
    """It does in an early Keras 3."""
    if keras.__version__[0] == "2":
        return False
    layer, observer = keras.layers.LSTM(1, dropout=0.5, name="probe"), Observer(None)
    with observer.observing(layer):
        step = tf.function(lambda x: layer(x, training=True), autograph=False)
        step.get_concrete_function(tf.TensorSpec((1, 1, 1)))
    return id(layer) in observer.loops


def rules_out_cudnn(keras: Any, layer: Any, loops: Mapping[int, bool]) -> list[str]:
    """The options of an LSTM or a GRU, as a user would have written them."""
    config = layer.get_config()
    needs = {
        **{"activation": "tanh", "recurrent_activation": "sigmoid", "recurrent_dropout": 0},
        **{"unroll": False, "use_bias": True, "reset_after": True},
    }
    if config.get("dropout") and id(layer) in loops and dropout_rules_out_cudnn(keras):
        needs["dropout"] = 0
    found = [f"{k}={config[k]!r}" for k, value in needs.items() if config.get(k, value) != value]
    return found + ["use_cudnn=False"] * (getattr(layer, "use_cudnn", True) is False)


def cudnn_cause_and_fix(
    keras: Any, layer: Any, loops: Mapping[int, bool]
) -> tuple[str, str] | None:
    if not isinstance(layer, keras.layers.LSTM | keras.layers.GRU):
        is_cell = isinstance(
            getattr(layer, "cell", None), keras.layers.LSTMCell | keras.layers.GRUCell
        )
        return ("its being an RNN of a cell", "Use layers.LSTM or layers.GRU.") if is_cell else None
    causes = " and ".join(rules_out_cudnn(keras, layer, loops))
    if causes.startswith("recurrent_dropout") and " and " not in causes:
        does = (
            "In this Keras, plain dropout rules cuDNN out too."
            if dropout_rules_out_cudnn(keras)
            else "Plain dropout does not rule cuDNN out."
        )
        return causes, f"Set recurrent_dropout=0. {does}"
    if causes.startswith("dropout"):
        return causes, "Upgrade Keras to 3.4 or later, or put a Dropout layer before it instead."
    if causes:
        return causes, "Leave that option out, so that it has its default."
    if id(layer) not in loops:
        return None
    if loops[id(layer)]:
        return "its mask", "Upgrade Keras, which then takes sequences that are padded on the right."
    return f"its type, {layer.compute_dtype}, or its inputs", "Try float32 or mixed_float16."


def cudnn_notes(
    keras: Any, model: Any, layers: Sequence[Any], loops: Mapping[int, bool]
) -> Iterator[Note]:
    said = set()
    for layer in layers:
        found = cudnn_cause_and_fix(keras, layer, loops)
        if found and (name := written_names(keras, model, [layer])[0]) not in said:
            said.add(name)
            gist = f"the layer '{name}' does not use cuDNN because of {found[0]}"
            gist += ", and is many times slower for it"
            yield Note("no_cudnn", f"T{gist[1:]}.", found[1], gist, layers=[name])


@keeping_seeds()
def keeps_xla_off(keras: Any, layer: Any) -> bool:
    """A recurrent layer decides when it is made, which may have been outside the target."""
    if isinstance(layer, keras.layers.LSTM | keras.layers.GRU):
        config = layer.get_config()
        kind = keras.layers.LSTM if isinstance(layer, keras.layers.LSTM) else keras.layers.GRU
        keys = ("activation", "recurrent_activation", "use_bias", "unroll", "reset_after")
        twin = kind(1, name="probe", **{key: config[key] for key in keys if key in config})
        return not twin.supports_jit and getattr(layer, "use_cudnn", True) is not False
    return not layer.supports_jit


XLA_NOT_CHOSEN = Note(
    "no_xla",
    "XLA is off, since the model has jit_compile=False.",
    "If you did not choose that, compile it again on the GPU machine, with jit_compile='auto'.",
    evidence="A model that was saved on a machine with no GPU keeps that setting.",
    is_warning=False,
)


def eager_note(cause: str) -> Note:
    return Note(
        "runs_eagerly",
        f"With {cause}, Python starts each op by itself.",
        "Use that only for debugging.",
        f"with {cause}, it is slower than this estimate",
        "The rest of this answer is for the same ops in a graph.",
    )


def xla_blocked(names: Sequence[str]) -> Note:
    one = len(names) == 1
    shown = [f"'{name}'" for name in names[:3]] + [f"{len(names) - 3} more"] * (len(names) > 3)
    which = shown[0] if one else f"{', '.join(shown[:-1])} and {shown[-1]}"
    return Note(
        "no_xla",
        f"Keras turns XLA off for the whole model, because of the layer{'s' * (not one)} {which}.",
        f"Apply {'that layer' if one else 'those layers'} in the tf.data pipeline instead.",
        layers=names,
    )


def steps_per_execution(model: Any) -> int:
    steps = getattr(model, "steps_per_execution", 1)
    return steps if isinstance(steps, int) else 1


def choose_xla(
    keras: Any, model: Any, layers: Sequence[Any], gpus: int, deterministic: bool
) -> tuple[bool, bool, list[Note]]:
    """Whether the step is compiled, whether "auto" was lost, and why XLA is off."""
    if tf.config.functions_run_eagerly():
        return False, False, []
    chosen = getattr(model, "_jit_compile", False)  # None until Keras 3 has decided.
    if not isinstance(model, keras.Model) or not hasattr(model, "supports_jit"):
        return bool(chosen), False, []
    blockers = [layer for layer in layers if keeps_xla_off(keras, layer)]
    stopped = deterministic and determinism_stops_xla(keras)
    by_default = not blockers and not stopped and gpus > 0 and model._distribute_strategy is None
    # If determinism is really on, compile() has dealt with it, or came first and stands.
    possible = not blockers and (not stopped or is_deterministic())
    if not getattr(model, "compiled", False) and not chosen:
        chosen = by_default
    # cuDNN is faster than XLA would be, and where it is ruled out another note says so.
    causes = [layer for layer in blockers if not isinstance(layer, keras.layers.RNN)]
    notes = [xla_blocked(written_names(keras, model, causes))] if causes and gpus else []
    elsewhere = not vars(model).get(COMPILED_FOR_TARGET) and not has_real_gpu()
    lost_auto = by_default and not chosen and elsewhere and not model.run_eagerly
    if getattr(model, "run_eagerly", False):
        notes.append(eager_note("run_eagerly=True"))
    elif by_default and not chosen and not lost_auto:
        notes.append(XLA_NOT_CHOSEN)
    return bool(chosen) and possible, lost_auto, notes


def inputs_of(model: Any) -> Any:
    try:
        return model.input
    except (AttributeError, ValueError):  # An early Keras 3's Sequential has only the list.
        return model.inputs


def step_for(keras: Any, model: Any, examples: Sequence[Any]) -> str:
    """Training, if the model cannot be called with these examples, and so one is a target."""
    call = inspect.signature(model.call)
    named = {"training": False} if "training" in call.parameters else {}
    with contextlib.suppress(TypeError):
        call.bind(*examples, **named)
        return "predict"
    if len(examples) < 2 or not isinstance(model, keras.Model):
        return "predict"
    if getattr(model, "optimizer", None) and len(getattr(model, "inputs", None) or []) < 2:
        return "train"
    raise Error(
        f"the model takes one argument, and there are {len(examples)} examples. Put several inputs "
        "in one list. With targets, compile the model and give training=True."
    )


def target_specs(keras: Any, model: Any) -> Any:
    """Like the outputs; but a sparse loss takes the index of a class."""
    outputs = getattr(model, "outputs", None)
    if not outputs:
        raise Error(
            "this model does not know its outputs, so give examples of the inputs and the targets"
        )
    with contextlib.suppress(AttributeError, ValueError):
        outputs = model.output if len(outputs) > 1 or isinstance(model.output, dict) else outputs
    keys = list(outputs) if isinstance(outputs, dict) else getattr(model, "output_names", [])

    def spec(index: int, output: Any) -> Any:
        loss = model.loss
        if isinstance(loss, dict):
            loss = loss.get(keys[index]) if keys else next(iter(loss.values()))
        elif isinstance(loss, list | tuple):
            loss = loss[index]
        name = loss if isinstance(loss, str) else getattr(loss, "__name__", type(loss).__name__)
        if "sparse" in name.lower():
            return tf.TensorSpec(output.shape[:-1], tf.int32)
        return tf.TensorSpec(output.shape, keras.backend.floatx())

    if isinstance(outputs, dict):
        return {key: spec(index, outputs[key]) for index, key in enumerate(keys)}
    specs = [spec(index, output) for index, output in enumerate(outputs)]
    if isinstance(model.loss, dict) and len(specs) > 1:
        return dict(zip(keys, specs, strict=True))
    return specs[0] if len(specs) == 1 else specs


def input_specs(keras: Any, model: Any, examples: Sequence[Any]) -> list[Any]:
    if not examples:
        try:
            inputs = inputs_of(model)
            if isinstance(inputs, list) and len(inputs) == 1:
                inputs = inputs[0]
            examples = [tf.nest.map_structure(lambda x: tf.TensorSpec(x.shape, x.dtype), inputs)]
        except (AttributeError, TypeError, ValueError) as error:
            raise Error("this model does not know its inputs, so give an example") from error

    def narrowed(x: Any) -> Any:  # As fit() and predict() do.
        is_wide = getattr(x, "dtype", None) == tf.float64
        return tf.TensorSpec(x.shape, keras.backend.floatx()) if is_wide else x

    return list(tf.nest.map_structure(narrowed, as_specs(list(examples))))


def fixed_batch(model: Any) -> int | None:
    """Of a model whose Input has a batch_shape."""
    with contextlib.suppress(AttributeError, ValueError):
        sizes = {x.shape[0] for x in tf.nest.flatten(inputs_of(model)) if x is not None and x.shape}
        return sizes.pop() if len(sizes) == 1 else None
    return None


def share_of_batch(specs: list[Any], replicas: int) -> list[Any]:
    def share(x: Any) -> Any:
        if not isinstance(x, tf.TensorSpec | tf.Tensor) or not x.shape.rank or x.shape[0] is None:
            return x
        return tf.TensorSpec([-(-x.shape[0] // replicas), *x.shape[1:]], x.dtype)

    return list(tf.nest.map_structure(share, specs))


@contextlib.contextmanager
def left_as_they_were(layers: Sequence[Any]) -> Iterator[None]:
    """A layer that has once used cuDNN keeps XLA off from then on."""
    before = [(layer, layer.supports_jit) for layer in layers if hasattr(layer, "supports_jit")]
    try:
        yield
    finally:
        for layer, supports_jit in before:
            layer.supports_jit = supports_jit


def policy_of(model: Any) -> str:
    """A mixed one if any layer has it, since a last layer is often kept in float32."""
    names = [layer.dtype_policy.name for layer in model._flatten_layers()]
    return str(next((name for name in names if name.startswith("mixed")), names[0]))


@contextlib.contextmanager
def under_policy(keras: Any, model: Any, policy: str, but: Sequence[Any]) -> Iterator[None]:
    """The weights are float32 under each of these policies, so they stay."""
    if not hasattr(keras, "DTypePolicy"):
        raise Error("only Keras 3 can trace a model again in another precision")
    before = [
        (layer, layer.dtype_policy)
        for layer in model._flatten_layers()
        if layer.dtype_policy.name in ("float32", "mixed_float16", "mixed_bfloat16")
        and layer not in but
    ]
    if any(
        weight.dtype in ("float64", "float16", "bfloat16") for weight in model.trainable_weights
    ):
        raise Error(f"the model's weights are not all float32, so it cannot be traced as {policy}")
    optimizer = getattr(model, "optimizer", None)
    try:
        for layer, _ in before:
            layer.dtype_policy = keras.DTypePolicy(policy)
        if optimizer is not None:  # As compile() would.
            inner = getattr(optimizer, "inner_optimizer", optimizer)
            scales = policy == "mixed_float16"
            model.optimizer = keras.optimizers.LossScaleOptimizer(inner) if scales else inner
        yield
    finally:
        if optimizer is not None:
            model.optimizer = optimizer
        for layer, own in before:
            layer.dtype_policy = own


def trace(
    keras: Any,
    model: Any,
    examples: Sequence[Any],
    step: str,
    flags: Mapping[str, Any],
    observer: Observer,
) -> Step:
    """`step` is "predict", "test" or "train". The flag "xla" overrules the model's own choice."""
    gpus, xla = flags["gpus"], flags.get("xla")
    if (backend := keras.backend.backend()) != "tensorflow":
        raise Error(f"Keras is on {backend}. Set KERAS_BACKEND=tensorflow.")
    if step != "predict":
        name = f"a {'training' if step == 'train' else step} step"
        if getattr(model, "optimizer", None) is None and not (
            step == "test" and getattr(model, "loss", None)
        ):
            raise Error(f"{name} needs a compiled model")
        # A model with a step of its own, or with no loss to compile, may need no targets.
        is_stock = getattr(type(model), f"{step}_step") is getattr(keras.Model, f"{step}_step")
        if not examples:
            targets = [target_specs(keras, model)] if model.loss else []
            examples = input_specs(keras, model, []) + targets
        if len(examples) < (2 if is_stock and model.loss else 1):
            raise Error(f"{name} needs examples of the inputs and the targets")
    specs = input_specs(keras, model, examples)
    layers = list(model._flatten_layers())
    compiled, lost_auto, notes = choose_xla(keras, model, layers, gpus, flags["deterministic"])

    def one_step(*data: Any) -> Any:
        if step == "predict" and (len(data) != 1 or not isinstance(model, keras.Model)):
            return model(*data, training=False)
        is_bare = len(data) == 1 and not isinstance(data[0], tuple | list)  # As Keras packs it.
        return getattr(model, f"{step}_step")(data[0] if is_bare else data)

    strategy = getattr(model, "distribute_strategy", None) or tf.distribute.get_strategy()
    replicas = strategy.num_replicas_in_sync
    is_spread = replicas > 1 or isinstance(strategy, tf.distribute.MirroredStrategy)

    def on_each_replica(*shares: Any) -> Any:
        def own(context: Any) -> Any:
            return shares[context.replica_id_in_sync_group]

        data = strategy.experimental_distribute_values_from_function(own)
        return strategy.experimental_local_results(strategy.run(one_step, args=tuple(data)))

    body = on_each_replica if is_spread else one_step
    body.__name__ = f"{step}_step"
    function = tf.function(body, jit_compile=compiled if xla is None else xla)
    with left_as_they_were(layers), strategy.scope() if is_spread else contextlib.nullcontext():
        if (
            is_spread
            and step == "train"
            and not getattr(model.optimizer, "built", True)
            and model.built
        ):
            # An early Keras 3 cannot do this on a replica.
            model.optimizer.build(model.trainable_variables)
        given = [share_of_batch(specs, replicas)] * replicas if is_spread else specs
        concrete = function.get_concrete_function(*given)
    notes += cudnn_notes(keras, model, layers if gpus else [], observer.loops)
    return Step(concrete, notes, lost_auto and xla is None)
