"""Runs each test's program in a Python of its own, under the validation layer, since a process enables the layer once.

The variables are those of the Rust suite: VK_LAYER_PATH, and SHADERPROF_TEST_DRIVERS, whose lavapipes are used.
"""

import inspect
import json
import os
import re
import subprocess
import sys
import textwrap
from collections.abc import Callable
from pathlib import Path

import pytest

TESTS = Path(__file__).parent
SYSTEM_DRIVERS = map(str, Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json"))
GIVEN_DRIVERS = os.environ.get("SHADERPROF_TEST_DRIVERS", ":".join(SYSTEM_DRIVERS)).split(":")
LAVAPIPES = [driver for driver in GIVEN_DRIVERS if "lvp_icd" in driver]
VALIDATION_SETTINGS = """
khronos_validation.debug_action = VK_DBG_LAYER_ACTION_LOG_MSG
khronos_validation.report_flags = error,warn
khronos_validation.log_filename = stdout
"""
# This ends each program. The layer stays mapped, so it shows whether the program's instances had it.
EXPECT_VALIDATION = """
maps = open("/proc/self/maps").read()
assert "libvulkan_lvp" not in maps or "VkLayer_khronos_validation" in maps, "the validation layer did not load"
"""

Run = Callable[[Callable[[], None]], str]


def validation_runtime() -> str:
    """Gives the C++ library that a validation layer outside the system's folders brings with it."""
    for folder in filter(None, os.environ.get("VK_LAYER_PATH", "").split(":")):
        for manifest in Path(folder).glob("*validation*.json"):
            library = manifest.parent / json.loads(manifest.read_text())["layer"]["library_path"]
            if library.with_name("libstdc++.so.6").exists():
                return str(library.with_name("libstdc++.so.6"))
    return ""


def expect_no_validation_message(output: str) -> None:
    assert not re.search("Validation (Error|Warning)|VUID-|SYNC-", output), output


@pytest.fixture
def driver() -> str:
    """The first lavapipe. A test that is marked `on_each_driver` gets each in turn."""
    assert LAVAPIPES, "lavapipe was not found; install mesa-vulkan-drivers"
    return LAVAPIPES[0]


on_each_driver = pytest.mark.parametrize("driver", LAVAPIPES, ids=lambda path: f"lavapipe{LAVAPIPES.index(path)}")


@pytest.fixture
def folder(tmp_path: Path) -> Path:
    """The programs' working and temporary folder, whose name needs quoting."""
    made = tmp_path / "mes données"
    made.mkdir()
    return made


@pytest.fixture
def environment(driver: str, folder: Path) -> dict[str, str]:
    settings = folder.parent / "vk_layer_settings.txt"
    settings.write_text(VALIDATION_SETTINGS)
    return {
        **os.environ,
        "VK_DRIVER_FILES": driver,
        "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
        "VK_LAYER_SETTINGS_PATH": str(settings),
        "LD_PRELOAD": validation_runtime(),
        "PYTHONPATH": str(TESTS),
        "TMPDIR": str(folder),
        "XDG_RUNTIME_DIR": str(folder.parent),
    }


def run_source(source: str, environment: dict[str, str], folder: Path) -> str:
    script = folder.parent / "program.py"
    script.write_text(source + EXPECT_VALIDATION)
    done = subprocess.run(
        [sys.executable, script], env=environment, cwd=folder, capture_output=True, text=True, timeout=300
    )
    output = done.stdout + done.stderr
    assert done.returncode == 0, output
    expect_no_validation_message(output)
    return output


@pytest.fixture
def run(environment: dict[str, str], folder: Path) -> Run:
    """Runs a function as a program, with `pytest` and `shaderprof` imported, and gives all that it printed."""

    def run_function(program: Callable[[], None]) -> str:
        body = textwrap.dedent(inspect.getsource(program))
        return run_source(f"import pytest, shaderprof\n{body}\n{program.__name__}()\n", environment, folder)

    return run_function
