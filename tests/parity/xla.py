"""Check placelab's verdict on whether XLA compiles a step against XLA's own, for a GPU.

Exits with 1 on a false alarm or a miss.
"""

import argparse
import fnmatch
import functools
import sys
from collections import Counter
from collections.abc import Iterator
from typing import Any

import keras
import placelab
import probes
import tensorflow as tf
import tf_xla
from random_functions import SHAPE, random_function

APPLICATIONS = (
    "ResNet50 MobileNetV2 MobileNetV3Small EfficientNetB0 EfficientNetV2B0 VGG16 InceptionV3 "
    "Xception DenseNet121 ConvNeXtTiny"
)
Steps = Iterator[tuple[str, Any]]


def compiled(call: Any, *inputs: Any) -> Any:
    specs = map(tf.TensorSpec.from_tensor, inputs)
    return tf.function(call, jit_compile=True, autograph=False).get_concrete_function(*specs)


def layer_steps(patterns: list[str]) -> Steps:
    for name, layer, x in probes.keras_layers():
        for training in (False, True) if any(fnmatch.fnmatch(name, p) for p in patterns) else ():
            call = functools.partial(
                probes.with_gradients if training else probes.inferred, layer, x
            )
            with placelab.target():
                step = compiled(call, *tf.nest.flatten(x))
            yield f"{name}, {'training' if training else 'inference'}", step


def application_steps(names: list[str]) -> Steps:
    for name in names:
        keras.backend.clear_session()
        with placelab.target():
            model = getattr(keras.applications, name)(
                weights=None, input_shape=(96, 96, 3), classes=5
            )
            model.compile("sgd", "sparse_categorical_crossentropy")
            x, y = tf.ones([2, 96, 96, 3]), tf.ones([2], tf.int32)
            inference = compiled(lambda x, m=model: m.predict_step(x), x)
            training = compiled(lambda x, y, m=model: m.train_step((x, y)), x, y)
        yield from ((f"{name}, inference", inference), (f"{name}, training", training))


def random_steps(seeds: range) -> Steps:
    weights = tf.Variable(tf.ones(SHAPE))
    return ((f"seed {seed}", random_function(seed, weights)) for seed in seeds)


def judge(name: str, step: Any) -> str:
    theirs, ours = tf_xla.function(step), placelab.explain(step)
    if ours.runs == theirs["compiles"]:
        return "compile" if ours.runs else "fail"
    fault = "misses" if ours.runs else "false alarms"
    print(
        f"  {name}, among the {fault}: {(theirs['error'] or ours.problems[0]['message'])[:300]!r}",
        flush=True,
    )
    return fault


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", nargs="*", default=["*"], help="patterns of their names")
    parser.add_argument("--applications", nargs="*", default=APPLICATIONS.split())
    parser.add_argument("--random", type=int, default=500, help="how many random functions")
    parser.add_argument("--seed", type=int, default=0, help="of the first of them")
    args = parser.parse_args()
    faults = 0
    for title, steps in {
        "Layers": layer_steps(args.layers),
        "Applications": application_steps(args.applications),
        "Random": random_steps(range(args.seed, args.seed + args.random)),
    }.items():
        tally = Counter(judge(*step) for step in steps)
        counts = (f"{tally[key]} {key}" for key in ("compile", "fail", "false alarms", "misses"))
        print(f"{title}: {', '.join(counts)}", flush=True)
        faults += tally["false alarms"] + tally["misses"]
    sys.exit(faults > 0)


if __name__ == "__main__":
    main()
