"""Follows what a watched script does to the GPUs that it is shown."""

import contextlib
import functools
import os
from collections.abc import Iterator
from typing import Any

import tensorflow as tf
from tensorflow.python.eager.context import Context

from placelab import _hooks
from placelab._errors import Error
from placelab._facts import Note
from placelab._target import target

VISIBLE_AT_FIRST = os.environ.get("CUDA_VISIBLE_DEVICES")


class Machine:
    def __init__(self, gpus: int) -> None:
        self.shown = self.gpus = gpus
        self.notes: list[Note] = []
        self._targets = contextlib.ExitStack()  # Never left, as the process ends at the step.

    def _use(self, gpus: int) -> None:
        if gpus != self.gpus:
            self.gpus = gpus
            self._targets.enter_context(target(gpus))
            self._targets.enter_context(self.following())

    @contextlib.contextmanager
    def following(self) -> Iterator[None]:
        replaced = functools.partial(_hooks.replaced, tf, Context)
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
                self._use(sum(device.device_type == "GPU" for device in given))

        return set_visible

    def _noting_limits(self, original: Any) -> Any:
        def configure(context: Any, device: Any, parts: Any) -> None:
            original(context, device, parts)
            if device.device_type != "GPU" or not parts:
                return
            self._use(self.gpus + len(parts) - 1)
            if limit := min((part.memory_limit for part in parts if part.memory_limit), default=0):
                title = f"The script limits a GPU to {limit:.0f} MiB, and the figures here are for "
                fix = "Compare the step's memory with that limit."
                self.notes = [Note("memory_limit", title + "a whole card.", fix, is_warning=False)]

        return configure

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
