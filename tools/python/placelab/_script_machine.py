"""Follows what a watched script does to the GPUs that it is shown."""

import contextlib
import functools
import os
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from placelab import _internals
from placelab._errors import Error
from placelab._target import target

VISIBLE_AT_FIRST = os.environ.get("CUDA_VISIBLE_DEVICES")


def index_of(card: Any) -> int:
    return int(card.name.rpartition(":")[2])


class Machine:
    def __init__(self, gpus: int) -> None:
        self.shown = self.gpus = gpus
        self._visible = list(range(gpus))
        self._parts: dict[int, list[float]] = {}  # By card: the bytes of each of its parts, or 0.
        self._targets = contextlib.ExitStack()  # Never left, as the process ends at the step.

    def _use(self, gpus: int) -> None:
        if gpus != self.gpus:
            self.gpus = gpus
            self._targets.enter_context(target(gpus))
            self._targets.enter_context(self.following())

    @contextlib.contextmanager
    def following(self) -> Iterator[None]:
        replaced = functools.partial(_internals.replaced, tf, type(_internals.context()))
        with (
            replaced("set_visible_devices", self._noting_visible),
            replaced("set_logical_device_configuration", self._noting_limits),
        ):
            yield

    def _noting_visible(self, original: Any) -> Any:
        def set_visible(context: Any, devices: Any, device_type: str | None = None) -> None:
            original(context, devices, device_type)
            given = devices if isinstance(devices, list) else [devices]
            if device_type in (None, "GPU"):
                self._visible = [index_of(each) for each in given if each.device_type == "GPU"]
                self._use(len(self.memory_limits()))

        return set_visible

    def _noting_limits(self, original: Any) -> Any:
        def configure(context: Any, device: Any, parts: Any) -> None:
            original(context, device, parts)
            if device.device_type != "GPU" or not parts:
                return
            self._parts[index_of(device)] = [
                2**20 * float(part.memory_limit or 0) for part in parts
            ]
            self._use(len(self.memory_limits()))

        return configure

    def memory_limits(self) -> list[float]:
        """In bytes, for each logical GPU. 0 is none."""
        return [limit for card in self._visible for limit in self._parts.get(card, [0.0])]

    def check(self) -> None:
        """Raises Error if the script has asked for a machine that cannot be answered for."""
        if (backend := os.environ.get("KERAS_BACKEND", "tensorflow")) != "tensorflow":
            raise Error(f"the script runs Keras on {backend}, and placelab knows only TensorFlow")
        visible, left = os.environ.get("CUDA_VISIBLE_DEVICES"), self.shown
        if visible is not None and visible != VISIBLE_AT_FIRST:
            left = len([id for id in visible.split(",") if id.strip() not in ("", "-1")])
        if self.shown and not (left and self.gpus):
            raise Error(
                "the script hides the GPUs, so it runs on the CPU. For that step, give --gpus 0"
            )
        if left < self.shown:
            raise Error(f"the script sets CUDA_VISIBLE_DEVICES={visible}, so give --gpus {left}")
