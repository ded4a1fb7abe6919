"""Runs the `shaderprof` binary, and reads what it has to say."""

from __future__ import annotations

import atexit
import functools
import json
import os
import shutil
import subprocess
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any, Union

StrPath = Union[str, "os.PathLike[str]"]

_WARNINGS = ("shaderprof: warning: ", "shaderprof: error: ")

# For each variable that `enable` has changed, the value that it had before.
replaced_variables: dict[str, str | None] = {}


class Error(RuntimeError):
    """Says what failed, and what to do next. `status` is the command's exit status, if one ran to its end."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


@dataclass
class Answer:
    """A command's result: its JSON, its text for a terminal, its findings and notes, and what it said meanwhile."""

    report: dict[str, Any]
    text: str
    headline: list[str]
    notes: list[str]
    messages: str


@functools.cache
def executable() -> Path:
    """Gives the path of the `shaderprof` command that was installed with this module."""
    listed = [Path(str(file.locate())) for file in metadata.files("shaderprof") or [] if file.name == "shaderprof"]
    # `pip install --target` puts the command beside the module, and lists a path that it does not have.
    for path in [*listed, Path(__file__).parent.parent / "bin" / "shaderprof"]:
        if path.is_file():
            return path.resolve()
    raise Error("the shaderprof command is missing from this installation; install the package again with pip")


def new_folder() -> Path:
    """Makes an empty folder, which is removed when Python exits."""
    return Path(tempfile.mkdtemp(dir=_scratch_folder(os.getpid())))


@functools.cache
def _scratch_folder(owner: int) -> str:
    def remove() -> None:
        # A forked child inherits this handler.
        if os.getpid() == owner:
            shutil.rmtree(folder, ignore_errors=True)

    folder = tempfile.mkdtemp(prefix="shaderprof-")
    atexit.register(remove)
    return folder


def flags(options: Mapping[str, object]) -> list[str]:
    """Turns `top=2`, `no_why=True` and `D=["A", "B"]` into `--top=2`, `--no-why` and `-D=A -D=B`."""
    words = []
    for name, given in options.items():
        flag = f"-{name}" if len(name) == 1 else "--" + name.replace("_", "-")
        for value in given if isinstance(given, (list, tuple)) else [given]:
            if value is True:
                words.append(flag)
            elif value is not None and value is not False:
                words.append(f"{flag}={os.fspath(value) if isinstance(value, os.PathLike) else value}")
    return words


class Call:
    """One run of the binary. Its words come through a file, so the profiled program keeps the standard streams."""

    def __init__(self, arguments: Sequence[StrPath], *, is_piped: bool = False) -> None:
        self._file = new_folder() / "caller.jsonl"
        self._entries: list[dict[str, Any]] = []
        # Our own replays must not run under the layer that `enable` has turned on.
        variables = {**os.environ, **replaced_variables}
        pipe = subprocess.PIPE if is_piped else None
        self.process = subprocess.Popen(
            [executable(), "--caller-file", self._file, *arguments],
            env={name: value for name, value in variables.items() if value is not None},
            stdin=pipe,
            stdout=pipe,
            # Ctrl-C in a block is for the block, which may handle it and go on.
            start_new_session=is_piped,
        )

    def wait(self, last_input: bytes | None = None) -> bytes:
        """Waits for the call's end, and raises its error. A piped call is sent `last_input`, and gives its output."""
        try:
            output = self.process.communicate(last_input)[0]
        except BaseException:
            self.abandon()
            raise
        self._entries = self._read_entries()
        status = self.process.returncode
        for message in self._each("message"):
            if message.startswith(_WARNINGS):
                warnings.warn(message.rstrip(), RuntimeWarning, stacklevel=2)
        if errors := self._each("error"):
            raise Error("\n".join(errors), status)
        if status < 0:
            raise Error(f"shaderprof was ended by signal {-status} before it had a result", status)
        return output or b""

    def answer(self, failure: str = "shaderprof exited", last_input: bytes | None = None) -> Answer:
        """Waits for the result. `failure` says what a status other than 0 means, if there is no error."""
        self.wait(last_input)
        results, messages = self._each("result"), "".join(self._each("message"))
        if status := self.process.returncode:
            details = results[-1]["text"] if results else messages
            raise Error(f"{failure} with status {status}\n{details}".rstrip(), status)
        if not results:
            raise Error(f"shaderprof gave no result; check that {tempfile.gettempdir()} has room\n{messages}".rstrip())
        return Answer(**results[-1], messages=messages)

    def abandon(self) -> None:
        """Ends the call. The binary passes the request on to a program that it has started."""
        with self.process:
            self.process.terminate()

    def _read_entries(self) -> list[dict[str, Any]]:
        lines = self._file.read_bytes().split(b"\n")[:-1] if self._file.exists() else []
        shutil.rmtree(self._file.parent)
        return [json.loads(line) for line in lines]

    def _each(self, kind: str) -> list[Any]:
        return [entry[kind] for entry in self._entries if kind in entry]
