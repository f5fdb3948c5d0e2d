"""A live model, function or dataset as a graph, with what only the live object shows."""

from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from placelab import _datasets, _functions, _hooks, _keras, _layers
from placelab._errors import Error
from placelab._facts import Facts
from placelab._target import target

STEP_NAMES = {"train": "training step", "test": "test step", "predict": "prediction step"}


def add_pipeline(facts: Facts, dataset: Any) -> None:
    names = [_datasets.name_of(stage) for stage in _datasets.stages_of(dataset)]
    facts.pipeline = [name for name in names if name != "options"]
    facts.notes += _datasets.notes_on(dataset)


def with_open_batch(examples: Sequence[Any]) -> tuple[list[Any], int] | None:
    """If all the tensors among them have one first dimension."""

    def is_batch(x: Any) -> bool:
        return isinstance(x, tf.TensorSpec | tf.Tensor) and bool(x.shape.rank)

    def opened(x: Any) -> Any:
        return tf.TensorSpec([None, *x.shape[1:]], x.dtype) if is_batch(x) else x

    specs = _functions.as_specs(list(examples))
    sizes = {x.shape[0] for x in tf.nest.flatten(specs) if is_batch(x)}
    if len(sizes) != 1 or None in sizes:
        return None
    return tf.nest.map_structure(opened, specs), sizes.pop()


def trace(
    model: Any, examples: Sequence[Any], step: str | None, flags: Mapping[str, Any], path: bytes
) -> tuple[bytes, dict[str, Any]]:
    """A GraphDef, and the options that go with it. It must be called inside a target."""
    facts = Facts(path=path)
    if isinstance(model, tf.data.Dataset):
        if examples or step:
            raise TypeError("give the model first, and then its dataset")
        facts.kind = "dataset"
        add_pipeline(facts, model)
        return _datasets.reader(model), {"facts": facts}

    keras, gpus = _keras.library_of(model), flags["gpus"]
    if step and not keras:
        raise TypeError("training=True and step= are for a Keras model")
    if (
        examples
        and isinstance(dataset := examples[0], tf.data.Dataset)
        and (keras or len(examples) == 1)
    ):
        if any(other is not None for other in examples[1:]):
            raise TypeError("a dataset holds the targets too, so give nothing after it")
        add_pipeline(facts, dataset)
        element = _datasets.examples_of(dataset, flags.get("batch") or _datasets.batch_of(dataset))
        examples = list(element) if isinstance(element, tuple) else [element]
        if keras and not step and len(examples) > 1 and getattr(model, "optimizer", None):
            step = "train"
        if keras and step in (None, "predict"):
            examples = examples[:1]

    def traced(specs: Sequence[Any], xla: bool | None) -> _keras.Step:
        if keras:
            return _keras.trace(keras, model, specs, step or "predict", gpus, xla)
        return _keras.Step(_functions.trace(model, specs), [], False)

    def open_batch() -> tuple[bytes, int] | None:
        opened = with_open_batch(examples)
        if opened is None:
            return None
        try:
            with target(gpus):
                return _functions.as_call(traced(opened[0], flags.get("xla")).function)[0], opened[
                    1
                ]
        except (Error, TypeError, ValueError):  # Its code needs a fixed batch.
            return None

    function, notes, lost_auto = traced(examples, flags.get("xla"))
    graph, entry = _functions.as_call(function, with_lines=not keras)
    facts.notes += notes
    facts.scopes = _layers.scopes_of(function)
    facts.open_batch = open_batch
    if keras:
        facts.kind, facts.step = "Keras model", STEP_NAMES[step or "predict"]
        facts.optimizer, facts.steps_per_execution = _keras.how_it_trains(model)
    if lost_auto:
        facts.under_xla = _functions.as_call(traced(examples, True).function)[0]
    strict = flags.get("strict", not tf.config.get_soft_device_placement())
    deterministic = flags.get("deterministic", _hooks.is_deterministic())
    options = {"entry": entry, "strict": strict, "soft": not strict, "deterministic": deterministic}
    return graph, {**options, "facts": facts}
