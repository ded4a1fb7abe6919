"""The commands as functions. Each keyword is a flag: `top=2` is `--top=2`, and `no_why=True` is `--no-why`."""

from __future__ import annotations

import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Union

from ._binary import Call, Error, StrPath, executable, flags, new_folder
from ._result import Result

Command = Union[StrPath, Sequence[StrPath]]

_PROGRAM_FAILED = "the program exited"


def record(command: Command, *, output: StrPath | None = None, **options: object) -> Result:
    """Runs a program, and times its GPU work. `heatmap=True` makes maps for `Result.heatmap`.

    Without an `output`, the trace is removed when Python exits.
    """
    trace = Path(output or new_folder() / "trace.pftrace").absolute()
    if options.get("heatmap") is True:
        options["heatmap"] = new_folder() / "heatmap.png"
    call = Call(["record", *flags({"output": trace, **options}), "--", *_words(command)])
    return Result(call.answer(_PROGRAM_FAILED), trace=trace)


def profile(command: Command, *, output: StrPath | None = None, **options: object) -> Result:
    """Runs a program, finds its slowest shaders, and looks inside them.

    Without an `output` folder, the page and the captures are removed when Python exits.
    """
    folder = Path(output or new_folder()).absolute()
    call = Call(["profile", *flags({"output": folder, **options}), "--", *_words(command)])
    return Result(call.answer(_PROGRAM_FAILED), trace=folder / "trace.pftrace", page=folder / "index.html")


def report(trace: StrPath, **options: object) -> Result:
    """Reads a trace that was recorded earlier."""
    path = Path(trace).absolute()
    return Result(Call(["report", *flags(options), path]).answer(), trace=path)


def compare(
    old: StrPath | None = None, new: StrPath | None = None, *, command: Command | None = None, **options: object
) -> Result:
    """Times the shader or capture `new` against the capture or folder `old`, and checks its outputs.

    With `command` and `shader` in place of `old`, it swaps that shader in the running program.
    """
    if old is None and command is None:
        raise Error("compare() needs a capture or a folder as `old`, or else `command` and `shader`")
    words: list[StrPath] = [Path(old).absolute()] if old is not None else []
    words += flags({"with": new, **options})
    if command is not None:
        words += ["--", *_words(command)]
    return Result(Call(["compare", *words]).answer("the comparison failed"))


def _words(command: Command) -> list[StrPath]:
    """A string is split as a shell would split it, and is not run by one."""
    words: list[StrPath]
    if isinstance(command, str):
        words = [*shlex.split(command)]
    else:
        words = [command] if isinstance(command, os.PathLike) else [*command]
    # Our own command is not on the PATH of a virtual environment that has not been activated.
    return [executable(), *words[1:]] if words[:1] == ["shaderprof"] else words
