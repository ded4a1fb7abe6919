"""Profiles Vulkan shaders from Python.

    import shaderprof
    shaderprof.enable()                       # before the first adapter or device
    with shaderprof.recording() as recorded:
        ...
    print(recorded)

`record`, `profile`, `report` and `compare` run the commands of those names. All of them give a `Result`.
"""

from ._binary import Error, executable
from ._blocks import Recording, enable, recording
from ._commands import compare, profile, record, report
from ._notebook import load_ipython_extension
from ._result import Result

__all__ = [
    "Error",
    "Recording",
    "Result",
    "compare",
    "enable",
    "executable",
    "load_ipython_extension",
    "profile",
    "record",
    "recording",
    "report",
]
