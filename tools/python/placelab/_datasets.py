"""What slows a tf.data pipeline. Nothing in it is run."""

import re
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from placelab import _layers
from placelab._facts import Note

# A live function's ops are not in a graph that the op records could be asked about.
PYTHON_CALLS = {"PyFunc", "PyFuncStateless", "EagerPyFunc"}
BODIES = {"If": ("then_branch", "else_branch"), "While": ("cond", "body")}
FROM_PYTHON = Note(
    "python_in_map",
    "The data comes from Python, as from a generator or a PyDataset.",
    "Read it with tf.data's own sources, or cache() the dataset. Give a PyDataset more workers.",
    "the input pipeline calls Python, one element at a time",
    "The GPU may wait for data.",
)


def stages_of(dataset: Any, behind_caches: bool = True) -> list[Any]:
    """The source first."""
    found, waiting = {}, [dataset]
    while waiting:
        stage = waiting.pop()
        if id(stage) not in found:
            found[id(stage)] = stage
            if behind_caches or name_of(stage) != "cache":
                waiting += stage._inputs()
    return list(reversed(found.values()))


def name_of(stage: Any) -> str:
    """Such as "padded_batch"."""
    kind = re.sub(r"^_|Dataset(V\d)?$", "", type(stage).__name__)
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", kind).lower()


def calls_python(graph: Any) -> bool:
    bodies = [function.cached_definition for function in graph._functions.values()]
    ops = {op.type for op in graph.get_operations()}
    return bool(PYTHON_CALLS & (ops | {node.op for body in bodies for node in body.node_def}))


def has_state(graph: Any) -> bool:
    """As TensorFlow asks of a map: an Assert is none, and a branch or a loop has its bodies'."""

    def is_stateful(op: Any) -> bool:
        bodies = [op.node_def.attr[name].func.name for name in BODIES.get(op.type, ())]
        if bodies:
            return any(has_state(graph._get_function(name).graph) for name in bodies)
        return bool(op.op_def.is_stateful) and op.type != "Assert"

    return any(map(is_stateful, graph.get_operations()))


def described(function: Any) -> tuple[str, str]:
    """How to speak of a map, and its line."""
    name = getattr(function._func, "__name__", "<")
    code = getattr(function._func, "__code__", None)
    is_users = code is not None and _layers.is_users(code.co_filename)
    line = _layers.line_text(code.co_filename, code.co_firstlineno) if code and is_users else ""
    return f"the map of '{name}'" if is_users and name[0] != "<" else "a map", line


def capital(clause: str) -> str:
    return clause[0].upper() + clause[1:]


def map_notes(stage: Any, optimises: bool) -> Iterator[Note]:
    [function] = stage._functions()
    what, line = described(function)
    is_serial = name_of(stage) == "map"
    in_python = calls_python(function.function.graph)
    if in_python:
        yield Note(
            "python_in_map",
            f"{capital(what)} calls Python for each element.",
            "Write it with TensorFlow's ops, or do that work once, ahead of training.",
            "the input pipeline calls Python" + ", one element at a time" * is_serial,
            "Python's lock lets little of it run at once, so the GPU may wait for data.",
            line=line,
        )
    # TensorFlow runs a map in parallel by itself, unless it has state.
    is_stuck = has_state(function.function.graph) or not optimises
    if is_serial and (is_stuck or line):
        yield Note(
            "serial_map",
            f"{capital(what)} has no num_parallel_calls.",
            "Give it num_parallel_calls=tf.data.AUTOTUNE.",
            "a map takes one element at a time" if is_stuck and not in_python else "",
            "It takes one element at a time: TensorFlow does not make it parallel by itself."
            if is_stuck
            else "It has no state, so TensorFlow makes it parallel by itself.",
            line=line,
            is_warning=is_stuck,
        )


def notes_on(dataset: Any) -> Iterator[Note]:
    stages = stages_of(dataset)
    options = dataset.options()
    rewrites = options.experimental_optimization
    by_default = rewrites.apply_default_optimizations is not False

    def is_on(setting: bool | None) -> bool:
        return by_default if setting is None else setting

    tunes = options.autotune.enabled is not False
    # What comes before a cache runs in the first epoch only.
    for stage in stages_of(dataset, behind_caches=False):
        if name_of(stage) in ("map", "parallel_map"):
            yield from map_notes(stage, tunes and is_on(rewrites.map_parallelization))
        elif any(calls_python(each.function.graph) for each in stage._functions()):
            yield FROM_PYTHON
    if not any("prefetch" in name_of(stage) for stage in stages):
        is_added = tunes and is_on(rewrites.inject_prefetch)
        yield Note(
            "no_prefetch",
            "The pipeline has no prefetch.",
            "End it with prefetch(tf.data.AUTOTUNE).",
            "the pipeline has no prefetch" + ", though TensorFlow adds one" * is_added,
            "By default TensorFlow adds one itself, so this may cost nothing."
            if is_added
            else "Its options stop TensorFlow from adding one, so each step waits for its batch.",
            is_warning=not is_added,
        )


def batch_of(dataset: Any) -> int | None:
    """Of a full batch, if the pipeline says so."""
    stage = dataset
    while True:
        name = name_of(stage)
        if name in ("batch", "padded_batch", "parallel_batch"):
            size = tf.get_static_value(stage._batch_size)
            return None if size is None else int(size)
        keeps_size = "map parallel_map prefetch cache shuffle repeat take skip options shard zip"
        if name not in keeps_size.split() or not stage._inputs():
            return None
        stage = stage._inputs()[0]


def examples_of(dataset: Any, batch: int | None) -> Any:
    """An element's specs. With `batch`, that fills each open first dimension."""

    def filled(spec: Any) -> Any:
        is_open = isinstance(spec, tf.TensorSpec) and spec.shape.rank and spec.shape[0] is None
        return tf.TensorSpec([batch, *spec.shape[1:]], spec.dtype) if is_open else spec

    return tf.nest.map_structure(filled, dataset.element_spec)


def reader(dataset: Any) -> bytes:
    """A GraphDef that takes one element."""
    specs = tf.data.experimental.get_structure(dataset)
    flat = [s for s in tf.nest.flatten(specs, expand_composites=True) if hasattr(s, "dtype")]
    with tf.Graph().as_default() as graph, tf.device("/CPU:0"):
        kinds = {"output_types": [s.dtype for s in flat], "output_shapes": [s.shape for s in flat]}
        iterator = tf.raw_ops.IteratorV2(shared_name="", container="", name="iterator", **kinds)
        tf.raw_ops.IteratorGetNext(iterator=iterator, name="next", **kinds)
    return bytes(graph.as_graph_def().SerializeToString())
