"""The script's side of `watch`: it runs up to the step that is wanted.

Until the first training step, the script runs as it would. If that step is not the one that is
wanted, it is passed over, and so values are made up from then on. The process is then sealed, so
that none of them reaches a file.
"""

import atexit
import contextlib
import errno
import fcntl
import functools
import importlib.util
import inspect
import multiprocessing
import os
import runpy
import signal
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple, NoReturn

from placelab import _channel, _core, _processes, _program
from placelab._errors import Error
from placelab._models import Model, imported_tensorflow, prepared
from placelab._target import target

STEPS = {
    **{"fit": "train", "train_on_batch": "train", "evaluate": "test", "test_on_batch": "test"},
    **{"predict": "predict", "predict_on_batch": "predict"},
}
UNUSED_DESCRIPTOR = 900
PATIENCE_S = 30  # For a loop that may be waiting for a loss that never falls.


class Step(NamedTuple):
    model: Any
    examples: Sequence[Any] = ()
    kind: str | None = None
    """Of a Keras step."""
    python_workers: int = 0


class Call(NamedTuple):
    name: str
    line: str
    find: Callable[[], Step]

    def __str__(self) -> str:
        return f"the call of {self.name}{self.line and f' in {self.line}'}"


class Watcher:
    """TensorFlow must have been imported. Its hooks stay until the process ends."""

    def __init__(self, scratch: Path, job: _channel.Job, script_id: int | None) -> None:
        from placelab import _saves, _script_machine

        self._scratch, self._job, self._script_id = scratch, job, script_id
        self._at = os.fsdecode(job.flags["at"]).strip().removesuffix("()").rpartition(".")[2]
        self._machine = _script_machine.Machine(job.flags["gpus"])
        self._saves = _saves.Saves(scratch)
        self._connection: Connection | None = None
        self._hooks = contextlib.ExitStack()
        self._own = (
            threading.local()
        )  # It has `is_tracing` while we trace, and the script does not.
        self._called: dict[str, None] = {}
        # By id, the tf.functions that train, each with its optimizers.
        self._trainers: dict[int, tuple[Any, list[Any]]] = {}
        self._has_gradients = False
        self._deadline = float("inf")
        self._training_line: str | None = None
        self._first: tuple[Call, Model] | None = None

    def _is_child(self) -> bool:
        return os.getpid() != self._script_id

    def _wants(self, name: str, is_training: bool) -> bool:
        """A child that does not train is only a worker."""
        return name == self._at if self._at else is_training or not self._is_child()

    @contextlib.contextmanager
    def _tracing(self) -> Iterator[None]:
        self._own.is_tracing = True
        try:
            yield
        finally:
            del self._own.is_tracing

    def _is_tracing(self) -> bool:
        return hasattr(self._own, "is_tracing")

    # Ends.

    def _send(self, outcome: Model | str) -> NoReturn:
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(ValueError, OSError, AttributeError):  # It may be closed.
                stream.flush()
        self._own.is_tracing = True
        _channel.send(self._connection or _channel.connect(self._scratch), outcome)

    def _record(self, call: Call) -> Model:
        """If that fails, the recording ends."""
        tempfile.tempdir = str(self._scratch)
        machine, flags = self._machine, self._job.flags
        try:
            machine.check()
            step = call.find()
            with self._tracing():
                flags = {**flags, "gpus": machine.gpus}
                tracing = prepared(step.model, step.examples, step.kind, flags, undo=False)
                found = self._hooks.enter_context(tracing)
        except Error as error:
            self._send(str(error))
        except Exception:
            traceback.print_exc()
            self._send("the step failed while it was traced")
        facts = found.options["facts"]
        facts.path = os.fsencode(self._job.script)
        facts.pipeline.python_workers = step.python_workers
        facts.memory_limits = machine.memory_limits()
        if machine.gpus != machine.shown:
            found.options["gpus"] = machine.gpus
        if not step.kind:
            facts.step = f"function '{call.name}'"
        found.options.update(imported_tensorflow(flags))
        return found

    def _stop_at(self, call: Call) -> NoReturn:
        found = self._record(call)
        later = "" if self._at else " For a later step, give --at and a name, such as --at fit."
        _program.say(f"stopped at {call}.{later}")
        self._send(found)

    def _cut_short(self, cause: str) -> NoReturn:
        """After training has started, the first training step is the answer."""
        if self._first is None:
            self._send(f"{self._how_it_trains()}, and then {cause}")
        call, found = self._first
        found.options["facts"].not_examined.append(
            f"This is {call}: the script did not get to {self._at}, as {cause}."
        )
        self._send(found)

    def _how_it_trains(self) -> str:
        where = self._training_line and f" in {self._training_line}"
        return f"the script trains{where}, outside fit and its own tf.functions"

    def _report_end(self) -> None:
        if self._is_child():
            return
        for child in multiprocessing.active_children():
            if not child.daemon:
                child.join()
        wanted = self._at or "fit, evaluate, predict or a tf.function of its own"
        text = f"the script ended without calling {wanted}"
        if self._called:
            text += f". It called {', '.join(self._called)}"
        elif self._training_line is not None:
            text = (
                f"{self._how_it_trains()}, so it has no step to explain. Put that in a tf.function"
            )
        self._send(text)

    # The second phase.

    def _start_training(self, line: str) -> None:
        if self._training_line is not None:
            return
        self._training_line = line
        others = _processes.descendants(self._job.command_id, but=self._job.others)
        if self._is_child() or any(
            p != os.getpid() and not _processes.only_tidies(p) for p in others
        ):
            self._cut_short("it has other processes, which could save what was never trained")
        self._connection = _channel.connect(self._scratch)
        folder = os.open(self._scratch, os.O_RDONLY)
        gate = fcntl.fcntl(folder, fcntl.F_DUPFD_CLOEXEC, UNUSED_DESCRIPTOR)
        try:
            _core.seal(gate, [self._connection.fileno()])
        except Error as error:
            self._cut_short(f"this system cannot keep it from writing files ({error})")
        self._saves.gate = gate
        tempfile.tempdir = str(self._scratch)
        sys.dont_write_bytecode = True

    def _pass_over(self, call: Call) -> None:
        if self._first is None:
            self._first = call, self._record(call)
            self._deadline = time.monotonic() + PATIENCE_S
        self._start_training(call.line)
        if time.monotonic() > self._deadline:
            self._cut_short(f"it was still training after {PATIENCE_S} seconds")

    # Hooks.

    def _at_keras_call(self, keras: Any, name: str, original: Any) -> Any:
        from placelab import _batches, _layers, _made_up

        @functools.wraps(original)
        def hook(model: Any, *args: Any, **kwargs: Any) -> Any:
            given = inspect.signature(original).bind(model, *args, **kwargs).arguments

            def find() -> Step:
                examples, workers = _batches.first_batch(name, given)
                return Step(model, examples, STEPS[name], workers)

            call, method = Call(name, _layers.users_line(), find), f"{STEPS[name]}_step"
            has_own = getattr(type(model), method) is not getattr(keras.Model, method)
            if self._wants(name, STEPS[name] == "train") or (has_own and self._at == method):
                self._stop_at(call)
            self._called[name] = None
            if STEPS[name] != "train":
                return original(model, *args, **kwargs)
            if self._first is not None and not model.built:
                self._record(call)  # That builds it.
            self._pass_over(call)
            self._saves.last_model = model
            return _made_up.keras_result(keras, model, name, given)

        return hook

    def _trains(self, function: Any, trace: Callable[[], Any]) -> bool:
        from placelab._observer import Observer

        if id(function) not in self._trainers and not function.experimental_get_tracing_count():
            observer = Observer(None)
            with self._tracing(), observer.observing(function):
                trace()
            if observer.trains:
                self._trainers[id(function)] = function, observer.optimizers
        return id(function) in self._trainers

    def _at_function_call(self, original: Any) -> Any:
        import tensorflow as tf

        from placelab import _layers, _made_up

        def hook(function: Any, *args: Any, **kwargs: Any) -> Any:
            own = function.python_function
            own = getattr(own, "__wrapped__", own)
            code = getattr(own, "__code__", None)
            is_step = isinstance(own, tf.Module) or (code and _layers.is_users(code.co_filename))
            is_step = is_step or hasattr(own, "trainable_weights")
            if not is_step or not tf.executing_eagerly() or self._is_tracing():
                return original(function, *args, **kwargs)
            trace = functools.partial(function.get_concrete_function, *args, **kwargs)
            name = getattr(own, "__name__", type(own).__name__)
            # It is traced only once it is recorded, so that what it does then is seen.
            call = Call(
                name,
                _layers.users_line(),
                lambda: Step(SimpleNamespace(get_concrete_function=trace)),
            )
            if self._wants(name, is_training=False):
                self._stop_at(call)
            self._called[name] = None
            if not self._trains(function, trace):
                return original(function, *args, **kwargs)
            if self._wants(name, is_training=True):
                self._stop_at(call)
            self._pass_over(call)
            for optimizer in self._trainers[id(function)][1]:  # A loop may count on that.
                optimizer.iterations.assign_add(1)
            return _made_up.function_result(trace())

        return hook

    def _at_gradients(self, _tape: Any, /, target: Any, sources: Any, *_: Any, **__: Any) -> None:
        from placelab._observer import has_weights

        self._has_gradients |= has_weights(sources) and not self._is_tracing()

    def _at_assignment(self, *_: Any, **__: Any) -> None:
        if self._has_gradients:
            self._at_update()

    def _at_update(self, *_: Any, **__: Any) -> None:
        """Training that has no step of its own: eager code, a session, or a library's loop."""
        from placelab import _layers

        if not self._is_tracing():
            self._start_training(_layers.users_line())

    def install(self) -> None:
        import tensorflow as tf

        from placelab import _internals
        from placelab._observer import before, libraries, optimizer_classes, owners

        if importlib.util.find_spec("tf_keras"):
            importlib.import_module("tf_keras")
        self._hooks.enter_context(target(self._job.flags["gpus"]))
        self._hooks.enter_context(self._machine.following())
        hooks: list[tuple[Any, list[Any], str, Callable[[Any], Any]]] = [
            (tf, [_internals.function_class()], "__call__", self._at_function_call),
            (tf, [tf.GradientTape], "gradient", before(self._at_gradients)),
            *(
                (
                    tf,
                    [_internals.variable_ops().ResourceVariable],
                    name,
                    before(self._at_assignment),
                )
                for name in ("assign", "assign_add", "assign_sub")
            ),
            (tf, [tf.compat.v1.train.Optimizer], "apply_gradients", before(self._at_update)),
        ]
        for keras in libraries():
            hooks.append(
                (keras, optimizer_classes(keras), "apply_gradients", before(self._at_update))
            )
            for name in STEPS:
                hooks.append(
                    (
                        keras,
                        [keras.Model],
                        name,
                        functools.partial(self._at_keras_call, keras, name),
                    )
                )
        for library, classes, name, wrap in hooks:
            for owner in owners(classes, name) or classes:
                self._hooks.enter_context(_internals.replaced(library, owner, name, wrap))
        # TensorFlow has started by now, and would refuse these.
        for name in ("set_intra_op_parallelism_threads", "set_inter_op_parallelism_threads"):
            setattr(tf.config.threading, name, lambda num_threads: None)
        self._saves.install()

    def run(self) -> None:
        script = self._job.script
        sys.path[0] = str(Path(script).resolve().parent)
        # The script's threads and children end first, and any of them may reach a step.
        atexit.register(self._report_end)
        try:
            runpy.run_path(script, run_name="__main__")
        except SystemExit as exit:
            if not exit.code or self._is_child():
                raise
            if self._training_line is not None:
                self._cut_short(f"it exited, with: {exit.code}")
            self._send(f"the script exited before its first step, with: {exit.code}")
        except Exception as error:
            if self._is_child():
                raise
            if self._training_line is not None:
                self._cut_short(describe(error, script))
            print_traceback(error, script)
            self._send("the script failed before its first step")


def describe(error: BaseException, script: str) -> str:
    """An error after training has started, which is no fault of the script's."""
    lines = [
        line
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_code.co_filename == script
    ]
    where = f" in {Path(script).name}:{lines[-1]}" if lines else ""
    if os.strerror(errno.EPERM) in str(error) or getattr(error, "errno", None) == errno.EBADF:
        return f"it tried to write a file, start a process or connect{where}"
    return f"it raised {type(error).__name__}{where}, with nothing trained or saved"


def print_traceback(error: BaseException, script: str) -> None:
    """As Python would have, without the frames that led to the script."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename != script:
        frames = frames.tb_next
    traceback.print_exception(type(error), error, frames)


def watch_script() -> None:
    """The whole of the script's process. Its arguments follow the command's own."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Or the script's `finally` would run.
    _processes.end_with_parent()
    del sys.argv[0]
    scratch = Path(os.environ[_channel.SCRATCH_VARIABLE])
    paths = [str(scratch / "site"), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    _program.import_quietly()
    _watchers.append(Watcher(scratch, _channel.Job.load(scratch), os.getpid()))
    _watchers[0].install()
    _watchers[0].run()


def watch_child() -> None:
    """For a Python that the script has started, once that has imported TensorFlow."""
    scratch = Path(os.environ[_channel.SCRATCH_VARIABLE])
    _watchers.append(Watcher(scratch, _channel.Job.load(scratch), None))
    _watchers[0].install()


_watchers: list[Watcher] = []
