"""Tracing builds layers, metrics and optimizers, and fills the caches of tf.functions. This puts
them back as they were, so that the caller's later training does not depend on our having looked."""

import functools
from typing import Any

import tensorflow as tf

from placelab._internals import TRACED_PACKAGES

# Those of their classes that tracing does not change.
UNCHANGED = {"Variable", "KerasVariable", "KerasTensor", "Node", "ConcreteFunction"}
BUILT_IN = ("builtins", "collections")


@functools.cache
def _may_change(kind: type) -> bool:
    bases = kind.__mro__
    is_theirs = any(str(base.__module__).startswith(TRACED_PACKAGES) for base in bases)
    return is_theirs and not UNCHANGED & {base.__name__ for base in bases}


def _slots_of(thing: Any) -> dict[str, Any]:
    names = (name for base in type(thing).__mro__ for name in vars(base).get("__slots__", ()))
    return {
        name: getattr(thing, name) for name in names if name[:2] != "__" and hasattr(thing, name)
    }


def _contents(container: Any) -> list[Any]:
    """By the base class's own methods, since Keras's subclasses track what they are given."""
    if issubclass(type(container), dict):
        return [part for item in dict.items(container) for part in item]
    return list((list if issubclass(type(container), list) else set).__iter__(container))


def _refill(container: Any, contents: list[Any]) -> None:
    if issubclass(type(container), list):
        list.__setitem__(container, slice(None), contents)
    elif issubclass(type(container), set):
        set.clear(container)
        set.update(container, contents)
    else:
        # An OrderedDict keeps its order apart from its items.
        base: Any = next(k for k in type(container).__mro__ if k.__module__ in BUILT_IN)
        base.clear(container)
        base.update(container, zip(contents[::2], contents[1::2], strict=True))


class Undo:
    """On leaving it, all that it has kept is restored."""

    def __init__(self, first: Any = None) -> None:
        self._seen: dict[int, Any] = {}
        self._containers: list[tuple[Any, list[Any]]] = []
        self._slots: list[tuple[Any, dict[str, Any]]] = []
        self.keep(first)

    def __enter__(self) -> "Undo":
        return self

    def keep(self, thing: Any) -> None:
        """Notes its present state and that of all it holds, unless that has been done."""
        waiting = [thing]
        while waiting:
            thing = waiting.pop()
            kind: Any = type(thing)
            is_container = issubclass(kind, list | dict | set)
            is_object = _may_change(kind) and not tf.is_tensor(thing)
            if id(thing) in self._seen or not (is_container or is_object or kind is tuple):
                continue
            self._seen[id(thing)] = thing
            if kind is tuple:
                waiting += thing
            if is_container:
                self._containers.append((thing, _contents(thing)))
                waiting += self._containers[-1][1]
            if is_object:
                self._slots.append((thing, _slots_of(thing)))
                waiting += [*self._slots[-1][1].values(), getattr(thing, "__dict__", None)]

    def __exit__(self, *exception: object) -> None:
        for container, contents in self._containers:
            if list(map(id, _contents(container))) != list(map(id, contents)):
                _refill(container, contents)
        for thing, slots in self._slots:
            for name, value in slots.items():
                object.__setattr__(thing, name, value)
