"""What a training step that is passed over gives back."""

import collections
from collections.abc import Mapping
from typing import Any

import tensorflow as tf


def keras_result(keras: Any, model: Any, call: str, given: Mapping[str, Any]) -> Any:
    """Of fit or train_on_batch, whose arguments `given` has by name."""
    names = [
        part.name
        for metric in model.metrics
        for part in getattr(metric, "metrics", None) or [metric]
    ]
    logs = dict.fromkeys(names or ["loss"], 0.0)
    if call != "fit":
        if given.get("return_dict"):
            return logs
        return list(logs.values()) if len(logs) > 1 else 0.0
    history = keras.callbacks.History()
    history.set_model(model)
    history.epoch = list(range(given.get("initial_epoch", 0), given.get("epochs", 1)))
    history.history = collections.defaultdict(lambda: [0.0] * len(history.epoch))
    validates = given.get("validation_data") is not None or given.get("validation_split")
    for prefix in ["", "val_"] if validates else [""]:
        history.history.update({prefix + name: [0.0] * len(history.epoch) for name in logs})
    model.history = history
    return history


def function_result(function: Any) -> Any:
    def zeros(output: Any) -> Any:
        if not tf.is_tensor(output):
            return output
        shape = output.shape if output.shape.rank is not None else []
        return tf.zeros([1 if size is None else size for size in shape], output.dtype)

    return tf.nest.map_structure(zeros, function.structured_outputs, expand_composites=True)
