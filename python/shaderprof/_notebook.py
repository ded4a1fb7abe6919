"""The cell magic `%%shaderprof`, which `%load_ext shaderprof` adds to IPython and Jupyter."""

from __future__ import annotations

from typing import Callable, Protocol

from ._binary import Error
from ._blocks import Recording, enable, recording


class Shell(Protocol):
    """The part of IPython's `InteractiveShell` that is used, so that the module's types do not depend on IPython."""

    def transform_cell(self, cell: str, /) -> str: ...

    def ex(self, code: str, /) -> None: ...

    def register_magic_function(self, function: Callable[[str, str], object], kind: str, /) -> None: ...


def load_ipython_extension(shell: Shell) -> None:
    """Calls `enable`, and adds the magic."""

    def shaderprof(line: str, cell: str) -> Recording:
        """Times the cell's GPU work. `%%shaderprof profile` also looks inside its shaders, if it repeats its work."""
        if line.split() not in ([], ["profile"]):
            raise Error("write `%%shaderprof` or `%%shaderprof profile`; shaderprof.recording() has more options")
        with recording(profile=bool(line.split())) as recorded:
            shell.ex(shell.transform_cell(cell))
        return recorded

    enable()
    shell.register_magic_function(shaderprof, "cell")
