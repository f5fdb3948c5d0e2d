"""Keeps a watched script from saving over, or deleting, the user's models and checkpoints.

Before training starts, a save that would replace one goes to a shadow folder, from which the script
also reads it back. Afterwards the kernel refuses every write, and this only passes over saves and
plots, so that they do not end the script.
"""

import builtins
import contextlib
import functools
import glob
import inspect
import io
import os
import re
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import tensorflow as tf

from placelab._observer import libraries, owners

MODEL = re.compile(
    r"(^checkpoint|\.(keras|h5|hdf5?|pb|tflite|onnx|ckpt|index|meta|data-\d+-of-\d+|weights|model"
    r"|pkl|pickle|joblib|sav|np[yz]|safetensors|pth?))$",
    re.IGNORECASE,
)
PLOT = re.compile(r"\.(png|jpe?g|gif|svg|pdf|eps)$", re.IGNORECASE)
PATH_PARAMETERS = {"filepath", "export_dir", "file_prefix", "save_path"}
Hook = Callable[..., Any]
"""It gets the original, and then that one's arguments."""


def as_path(given: Any) -> Path | None:
    is_path = isinstance(given, str | bytes | os.PathLike)
    return Path(os.path.realpath(os.fsdecode(given))) if is_path else None


def hooked(original: Any, hook: Hook) -> Any:
    @functools.wraps(original)
    def call(*args: Any, **kwargs: Any) -> Any:
        return hook(original, *args, **kwargs)

    vars(call)["autograph_info__"] = None
    # A built-in function does not become a method where a class keeps it.
    return staticmethod(call) if inspect.isbuiltin(original) else call


def bind(function: Any, args: Any, kwargs: Any) -> tuple[inspect.BoundArguments, str]:
    """Its arguments, and the name of the one that is a path."""
    bound = inspect.signature(function).bind(*args, **kwargs)
    return bound, next(iter(PATH_PARAMETERS & bound.arguments.keys()), "")


class Saves:
    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._made: set[Path] = set()  # Files, folders and prefixes that this run has started.
        self._spared: set[Path] = set()  # Folders that the script believes it has deleted.
        self._passed: set[Path | None] = set()
        self.gate: int | None = None
        """Set once the process is sealed: the descriptor through which it can still open files."""
        self.last_model: Any = None
        """What the script gets if it loads a file that training would have written."""

    def _shadow(self, path: Path) -> Path:
        return self._scratch / "shadow" / path.relative_to("/")

    def _is_users(self, path: Path) -> bool:
        if path.is_relative_to(self._scratch) or self._made & {path, *path.parents}:
            return False
        return any(map(self._is_users, path.iterdir())) if path.is_dir() else path.is_file()

    def _holds_model(self, path: Path | None) -> bool:
        if path is None or not path.is_dir():
            return bool(path and MODEL.search(path.name) and self._is_users(path))
        return any(self._holds_model(file) for file in path.rglob("*") if not file.is_dir())

    def _shadowed(self, path: Path) -> str:
        self._shadow(path).parent.mkdir(parents=True, exist_ok=True)
        return str(self._shadow(path))

    def _to_write(self, given: Any) -> Any:
        """Where a file that is written from its start goes."""
        path = as_path(given)
        if path is None or not MODEL.search(path.name):
            return given
        if self._is_users(path):
            return self._shadowed(path)
        self._made.add(path)
        return given

    def _to_save(self, given: Any) -> Any:
        """The same for a saver, to which a path may be a folder or a checkpoint's prefix."""
        path = as_path(given)
        if path is None or path.is_relative_to(self._scratch):
            return given
        written = [path]
        if path.suffix not in (".keras", ".h5"):
            written += [
                path.parent / "checkpoint",
                *path.parent.glob(glob.escape(path.name) + "[.-]*"),
            ]
        if "://" in os.fsdecode(given) or any(map(self._is_users, written)):
            return self._shadowed(path)
        self._made.update(written)
        return given

    def _to_read(self, given: Any) -> Any:
        if not (self._scratch / "shadow").exists() or (path := as_path(given)) is None:
            return given
        shadow = self._shadow(path)
        marks = [shadow, shadow / "saved_model.pb", Path(f"{shadow}.index")]
        return str(shadow) if any(mark.is_file() for mark in marks) else given

    # Savers and loaders.

    def _save(self, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        bound, name = bind(original, args, kwargs)
        if self.gate is not None:
            self._passed.add(as_path(bound.arguments.get(name)))
            saved = next(iter(bound.arguments.values()))
            self.last_model = saved if hasattr(saved, "layers") else self.last_model
            return bound.arguments.get(name)
        if name:
            bound.arguments[name] = self._to_save(bound.arguments[name])
        return original(*bound.args, **bound.kwargs)

    def _save_next(self, original: Any, manager: Any, /, *args: Any, **kwargs: Any) -> Any:
        """A CheckpointManager also deletes the oldest."""
        prefix = str(Path(manager.directory, "ckpt"))
        if self.gate is None and self._to_save(prefix) == prefix:
            return original(manager, *args, **kwargs)
        return manager.checkpoint.save(prefix)

    def _load(self, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        bound, name = bind(original, args, kwargs)
        path = as_path(bound.arguments.get(name))
        if self.gate is not None and path and (path in self._passed or not path.exists()):
            if original.__name__ == "load_weights":
                return None
            if original.__name__ == "load_model" and self.last_model is not None:
                return self.last_model
        if name:
            bound.arguments[name] = self._to_read(bound.arguments[name])
        return original(*bound.args, **bound.kwargs)

    def _once_sealed(self, instead: Callable[[], Any]) -> Hook:
        def hook(original: Any, /, *args: Any, **kwargs: Any) -> Any:
            return original(*args, **kwargs) if self.gate is None else instead()

        return hook

    # Files.

    def _open(self, original: Any, /, file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        if "w" not in mode:
            return original(self._to_read(file), mode, *args, **kwargs)
        if self.gate is None:
            return original(self._to_write(file), mode, *args, **kwargs)
        name = str(as_path(file))
        if name == os.devnull or MODEL.search(name) or PLOT.search(name):
            file = os.open(self._scratch / "passed", os.O_RDWR | os.O_CREAT | os.O_TRUNC)
        return original(file, mode, *args, **kwargs)

    def _open_object(
        self, original: Any, thing: Any, /, name: Any, mode: str = "r", *args: Any, **kwargs: Any
    ) -> None:
        may_move = self.gate is None and "w" in mode
        original(
            thing, (self._to_write if may_move else self._to_read)(name), mode, *args, **kwargs
        )

    def _open_descriptor(self, original: Any, /, path: Any, *args: Any, **kwargs: Any) -> Any:
        """AutoGraph needs temporary files."""
        if self.gate is not None and kwargs.get("dir_fd") is None:
            real = as_path(path)
            if real and real.is_relative_to(self._scratch):
                return original(real, *args, **{**kwargs, "dir_fd": self.gate})
        return original(path, *args, **kwargs)

    def _delete(self, original: Any, /, path: Any, *args: Any, **kwargs: Any) -> Any:
        real = None if kwargs.get("dir_fd") else as_path(path)
        if real and not Path(os.fsdecode(path)).is_symlink():
            if self._holds_model(real):
                return self._spared.add(real)
            if self.gate is not None and real.is_relative_to(self._scratch):
                return None
        return original(path, *args, **kwargs)

    def _move(self, original: Any, /, src: Any, dst: Any, *args: Any, **kwargs: Any) -> Any:
        if self.gate is None and (path := as_path(dst)) and path.is_file():
            target = self._to_write(dst)
            if target is not dst:  # The shadow may be on another file system.
                shutil.copyfile(src, target)
                return None if original.__name__.startswith("copy") else Path(src).unlink()
        return original(src, dst, *args, **kwargs)

    def _make_folder(self, original: Any, /, path: Any, *args: Any, **kwargs: Any) -> None:
        real = as_path(path)
        if self.gate is None and not (
            real and real.exists() and self._spared & {real, *real.parents}
        ):
            original(path, *args, **kwargs)

    def install(self) -> None:
        """For good."""
        gfile, v1 = tf.io.gfile, tf.compat.v1
        functions: list[tuple[Any, Hook]] = [
            (builtins.open, self._open),
            (os.open, self._open_descriptor),
            (os.mkdir, self._make_folder),
            *((each, self._delete) for each in (os.remove, os.unlink, shutil.rmtree)),
            *((each, self._delete) for each in (gfile.remove, gfile.rmtree)),
            *((each, self._move) for each in (os.rename, os.replace, gfile.rename, gfile.copy)),
            (tf.saved_model.save, self._save),
            (tf.saved_model.load, self._load),
            (tf.summary.create_file_writer, self._once_sealed(tf.summary.create_noop_writer)),
        ]
        checkpoints, models = [tf.train.Checkpoint, v1.train.Checkpoint], []
        for keras in libraries():
            models.append(keras.Model)
            functions += [
                (keras.saving.save_model, self._save),
                (keras.saving.load_model, self._load),
                (keras.utils.plot_model, self._once_sealed(lambda: None)),
            ]
            with contextlib.suppress(AttributeError):  # Only Keras 3 has it, and not at first.
                functions.append((keras.saving.save_weights, self._save))
        methods: list[tuple[list[type], str, Hook]] = [
            (models, "save save_weights export", self._save),
            (models, "load_weights", self._load),
            ([*checkpoints, v1.train.Saver], "save write", self._save),
            ([*checkpoints, v1.train.Saver], "restore read", self._load),
            ([tf.train.CheckpointManager], "save", self._save_next),
            ([h5py.File, gfile.GFile], "__init__", self._open_object),
        ]
        for classes, names, hook in methods:
            for name in names.split():
                for owner in owners(classes, name):
                    setattr(owner, name, hooked(vars(owner)[name], hook))
        # A function has a name in each module that has imported it.
        wrappers = {id(function): hooked(function, hook) for function, hook in functions}
        for name, module in list(sys.modules.items()):
            is_theirs = name.partition(".")[0] in ("tensorflow", "keras", "tf_keras")
            if is_theirs or module in (builtins, io, os, shutil):
                members = getattr(module, "__dict__", {})
                members.update(
                    {k: wrappers[id(v)] for k, v in members.items() if id(v) in wrappers}
                )
