"""`recording(profile=True)`, against kernels whose slow parts are planted."""

import pytest
import shaderprof
from conftest import Run, on_each_driver


@on_each_driver
def test_a_short_block_is_profiled_and_its_capture_proves_an_edit(run: Run) -> None:
    def program() -> None:
        from pathlib import Path

        shaderprof.enable()
        import kernels

        light, heavy = kernels.Kernel("light", 5), kernels.Kernel("heavy", 10000)
        # Five repeats are the fewest that leave one after the eight submits that are timed.
        for repeats in (5, 40):
            with shaderprof.recording(profile=True, top=1, no_why=repeats > 5) as profiled:
                for _ in range(repeats):
                    light.submit()
                    heavy.submit()
            assert kernels.calls(profiled) == {"heavy": 4, "light": 4}
            [replay] = [row["replay"] for row in profiled.report["shaders"] if row["name"] == "heavy"]
            assert (replay["verified"], replay["regions"]["children"][0]["line"]) == (True, 7)
            assert ("why" in replay) == (repeats == 5)
            assert "loop is at heavy:7" in profiled.headline
        assert "first 8 submits. Over the whole block, the same work" in str(profiled)
        assert profiled.page.is_file()
        assert profiled.heatmap().shape == (1, kernels.GROUPS)

        capture = profiled.page.with_name(profiled.shaders[0]["capture"])
        for rounds, matches in [(10000, True), (100, False)]:
            Path("edit.wgsl").write_text(kernels.source(rounds))
            [row] = shaderprof.compare(capture, "edit.wgsl", time_limit=0).rows
            assert row["outputs_match"] is matches

    run(program)


def test_a_fragment_shader_gives_its_heatmap_as_an_array(run: Run) -> None:
    def program() -> None:
        import numpy

        shaderprof.enable()
        import kernels

        # The second profile finds the probes of the first in the process.
        for _ in range(2):
            with shaderprof.recording(profile=True) as profiled:
                kernels.draw(30)
            ticks = profiled.heatmap("fragment")
            assert ticks.shape == (64, 128)
            assert "loop is at source:7" in profiled.headline, "its module has no label"
            assert numpy.median(ticks[:, :32]) > 10 * numpy.median(ticks[:, 32:])
        with shaderprof.recording() as recorded:
            kernels.draw(3)
        assert [(row["calls"], row["probed"]) for row in recorded.shaders] == [(3, False)] * 2

    run(program)


def test_a_block_that_is_too_short_or_changes_its_work_says_so(run: Run) -> None:
    def program() -> None:
        shaderprof.enable()
        from kernels import Kernel, calls

        first, later = Kernel("first", 5), Kernel("later", 5000)
        with shaderprof.recording(profile=True) as profiled:
            first.submit(3)
        assert calls(profiled) == {"first": 3}
        assert "Repeat that more often" in profiled.shaders[0]["not_analysed"]
        with pytest.raises(shaderprof.Error, match="Repeat that more often"):
            profiled.heatmap()

        # The other work comes while shaders are captured, or without those, in the rest of the block.
        for top in (1, 0):
            with shaderprof.recording(profile=True, frames=4, top=top, no_why=True) as profiled:
                first.submit(5)
                later.submit(9)
            assert calls(profiled) == {"first": 4}
            assert "may mislead: over the whole block, later was the costliest" in profiled.report["notes"][-1]

    run(program)
