"""Runs the examples of docs/python.md as they are written: those of wgpu and SlangPy, and the notebook in a kernel."""

import re
from pathlib import Path
from typing import Any

from conftest import EXPECT_VALIDATION, TESTS, expect_no_validation_message, run_source
from jupyter_client.manager import start_new_kernel

PAGE = (TESTS / "../../docs/python.md").read_text()


def examples(heading: str) -> list[str]:
    section = PAGE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"```python\n(.*?)```", section, re.DOTALL)


def test_wgpu_from_a_recording_to_a_comparison(environment: dict[str, str], folder: Path) -> None:
    source = "".join(examples("wgpu") + examples("Looking inside the shaders") + examples("Programs and files"))
    checks = """
assert [(row["name"], row["calls"]) for row in recorded.shaders] == [("churn", 10)]
assert ticks.shape == (1, 64) and "loop is at churn:" in profiled.headline
assert compared.report["outputs_match"] and demo.shaders[0]["name"] == "mandelbrot.comp" and demo.page.is_file()
"""
    assert "The slowest shader is churn" in run_source(source + checks, environment, folder)


def test_slangpy(environment: dict[str, str], folder: Path) -> None:
    checks = """
assert recorded.report["dispatches"] == 5
with shaderprof.recording(profile=True, top=1) as profiled:
    for _ in range(20):
        module.wave(values, _result="numpy")
assert [row["replay"]["verified"] for row in profiled.report["shaders"] if "replay" in row] == [True]
"""
    run_source("".join(examples("SlangPy")) + checks, environment, folder)


def test_cells_of_a_jupyter_kernel(environment: dict[str, str], folder: Path) -> None:
    manager, client = start_new_kernel(env=environment, cwd=str(folder))

    def execute(cell: str) -> dict[str, Any]:
        """Gives the cell's reply, with what it displays under `shown`."""
        messages: list[dict[str, Any]] = []
        reply = client.execute_interactive(cell, output_hook=messages.append, timeout=200, stop_on_error=False)
        contents = [message["content"] for message in messages]
        expect_no_validation_message("".join(content.get("text", "") for content in contents))
        return {**reply["content"], "shown": next((each["data"] for each in contents if "data" in each), {})}

    try:
        load, timed = examples("Notebooks")
        for cell in [load, *examples("wgpu")]:
            assert execute(cell)["status"] == "ok"
        for _ in range(2):
            shown = execute(timed)["shown"]
            assert re.search(r"<td><code>churn</code></td>.*?<td><code>30</code></td>", shown["text/html"])
            assert "30 dispatches" in shown["text/plain"]
        assert execute("%%shaderprof\nstep()\n1 / 0")["ename"] == "ZeroDivisionError"
        assert "%%shaderprof profile" in execute("%%shaderprof --what\nstep()")["evalue"]

        # The kernel's stop button sends SIGINT to its whole process group.
        interrupted = execute("%%shaderprof\nimport os, time\nstep()\nos.killpg(0, 2)\ntime.sleep(100)")
        assert interrupted["ename"] == "KeyboardInterrupt"
        shown = execute(timed.replace("%%shaderprof", "%%shaderprof profile"))["shown"]
        assert "loop is at churn:" in shown["text/html"]
        assert execute(EXPECT_VALIDATION)["status"] == "ok"
    finally:
        client.stop_channels()
        manager.shutdown_kernel()
