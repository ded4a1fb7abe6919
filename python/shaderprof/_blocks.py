"""Records blocks of code in this process."""

from __future__ import annotations

import json
import os
from pathlib import Path
from types import TracebackType

from ._binary import Call, Error, StrPath, flags, new_folder, replaced_variables
from ._result import Result

# The file through which each process's layer takes orders. A forked child needs one of its own.
_status_files: dict[int, Path] = {}


def enable() -> None:
    """Adds the layer to the Vulkan instances that this process makes from now on. It waits there for a recording.

    It raises `Error` if Vulkan has already started. Calling it again does nothing.
    """
    pid = os.getpid()
    if pid in _status_files:
        return
    status = new_folder() / "status"
    variables = json.loads(Call(["block", str(pid), status, "enable"], is_piped=True).wait())
    for name, value in variables.items():
        replaced_variables.setdefault(name, os.environ.get(name))
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = os.fsdecode(bytes(value))
    _status_files[pid] = status


class Recording(Result):
    """Measures the work that is submitted inside a `with` block, and is its `Result` afterwards."""

    def __init__(self, *, profile: bool, output: StrPath | None, options: dict[str, object]) -> None:
        self._is_profile, self._output, self._options = profile, output, options
        self._is_used = False
        self._call: Call | None = None

    def __enter__(self) -> Recording:
        if self._is_used:
            raise Error("this recording has been used; call shaderprof.recording() again for each block")
        self._is_used = True
        enable()
        default = new_folder() if self._is_profile else new_folder() / "trace.pftrace"
        self._path, self._owner = Path(self._output or default).absolute(), os.getpid()
        step = ["profile" if self._is_profile else "record", *flags({"output": self._path, **self._options})]
        call = Call(["block", str(self._owner), _status_files[self._owner], *step], is_piped=True)
        try:
            has_started = call.process.stdout is not None and call.process.stdout.readline()
        except BaseException:
            call.abandon()
            raise
        if not has_started:
            call.answer()
        self._call = call
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        # A result that kept its process could not be pickled.
        call, self._call = self._call, None
        if call is None or os.getpid() != self._owner:
            return
        if error is not None:
            call.abandon()
            return
        # Closing the pipe would not do, since a child that was forked in the block may hold it open.
        answer = call.answer(last_input=b"\n")
        if self._is_profile:
            self._fill(answer, self._path / "trace.pftrace", self._path / "index.html")
        else:
            has_work = any(answer.report[table] for table in ("shaders", "passes", "commands"))
            self._fill(answer, self._path if has_work else None, None)


def recording(*, profile: bool = False, output: StrPath | None = None, **options: object) -> Recording:
    """Gives a context manager that times exactly the GPU work which this process submits inside it.

    With `profile=True` the block must repeat its work. Its first submits are then timed, and its next are used to look
    inside the costliest shaders. Other keywords are flags of `shaderprof profile`, such as `top` and `frames`.

    `output` is the trace, or a profile's folder. Without one, the files are removed when Python exits.
    """
    if options and not profile:
        raise Error(f"recording() takes {', '.join(options)} only with profile=True")
    return Recording(profile=profile, output=output, options=options)
