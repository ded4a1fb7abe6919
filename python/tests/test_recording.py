"""`enable` and `recording`: a block holds exactly its own work, and its faults are exceptions."""

from pathlib import Path

import pytest
import shaderprof
from conftest import Run, on_each_driver


@on_each_driver
def test_each_block_holds_exactly_the_work_submitted_in_it(run: Run, folder: Path) -> None:
    def program() -> None:
        import pickle

        shaderprof.enable()
        from kernels import Kernel, calls

        inside, outside = Kernel("inside", 50), Kernel("outside", 2000)
        for count in [1, 7, 0, 2, *range(1, 13)]:
            # This work is still running when the block starts.
            outside.submit(2)
            with shaderprof.recording() as recorded:
                inside.submit(count)
            outside.submit()
            assert calls(recorded) == ({"inside": count} if count else {})
            assert [recorded.report[name] for name in ("dispatches", "untimed", "complete")] == [count, 0, True]
            assert all(row["gpu_ns"] > 0 for row in recorded.shaders)
        assert shaderprof.report(recorded.trace).report == pickle.loads(pickle.dumps(recorded)).report

    run(program)
    assert list(folder.iterdir()) == [], "the temporary files go at exit"


def test_commands_count_where_they_are_submitted_and_not_where_they_are_encoded(run: Run) -> None:
    def program() -> None:
        shaderprof.enable()
        from kernels import Kernel, calls, device

        early, late = Kernel("early", 50), Kernel("late", 60)
        commands = early.encode(dispatches=3)
        with shaderprof.recording() as recorded:
            device.queue.submit([commands])
            commands = late.encode()
        device.queue.submit([commands])
        assert calls(recorded) == {"early": 3}
        assert recorded.report["gpu_ns"] > 0
        assert "encode it inside the block" in str(recorded)

    run(program)


def test_a_block_can_make_and_destroy_its_device_and_needs_no_enable_before_it(run: Run) -> None:
    def program() -> None:
        import gc

        import numpy
        import slangpy

        def square(times: int) -> None:
            device = slangpy.create_device(slangpy.DeviceType.vulkan)
            module = slangpy.Module.load_from_source(device, "squares", "float square(float x) { return x * x; }")
            for _ in range(times):
                assert module.square(numpy.full(256, 3, "float32"), _result="numpy")[7] == 9
            device.close()

        for times in (3, 2):
            with shaderprof.recording() as recorded:
                square(times)
                gc.collect()
            assert (recorded.report["dispatches"], recorded.report["complete"]) == (times, True)

    run(program)


def test_other_processes_stay_out_of_a_block(run: Run) -> None:
    def program() -> None:
        import os
        import subprocess
        import sys

        shaderprof.enable()
        from kernels import Kernel, calls

        child = "import kernels; kernels.Kernel('child', 9).submit(4)"
        own_block = (
            f"import shaderprof\nwith shaderprof.recording() as r: {child}\nassert kernels.calls(r) == {{'child': 4}}"
        )
        read_end, write_end = os.pipe()
        with shaderprof.recording() as recorded:
            Kernel("parent", 5).submit()
            subprocess.run([sys.executable, "-c", child], check=True)
            subprocess.run([sys.executable, "-c", own_block], check=True)
            # This child outlives the block, with copies of all our descriptors.
            if os.fork() == 0:
                os.close(write_end)
                os.read(read_end, 1)
                os._exit(0)
        assert calls(recorded) == {"parent": 1}

    assert "shaderprof:" not in run(program)


def test_enabling_too_late_says_what_to_do(run: Run) -> None:
    def program() -> None:
        import kernels  # noqa: F401

        with pytest.raises(shaderprof.Error, match="already started.*before the first adapter.*restart the kernel"):
            shaderprof.enable()
        with pytest.raises(shaderprof.Error, match="already started"), shaderprof.recording():
            pytest.fail("the block must not run")

    run(program)


def test_importing_a_library_or_enabling_twice_is_not_too_late(run: Run) -> None:
    def program() -> None:
        import ctypes

        import slangpy  # noqa: F401
        import wgpu  # noqa: F401

        ctypes.CDLL("libvulkan.so.1")
        shaderprof.enable()
        from kernels import Kernel, calls

        shaderprof.enable()
        with shaderprof.recording() as recorded:
            Kernel("one", 5).submit()
        assert calls(recorded) == {"one": 1}

    run(program)


def test_a_failed_block_leaves_nothing_in_the_next(run: Run) -> None:
    def program() -> None:
        shaderprof.enable()
        from kernels import Kernel, calls

        slow, quick = Kernel("slow", 20000), Kernel("quick", 5)
        for is_profile, fault in [(False, ValueError), (True, KeyboardInterrupt)]:
            with pytest.raises(fault), shaderprof.recording(profile=is_profile) as failed:
                slow.submit(5)
                raise fault
            with pytest.raises(shaderprof.Error, match="without an exception"):
                _ = failed.report
            with shaderprof.recording() as recorded:
                with pytest.raises(shaderprof.Error, match="another recording is open"), shaderprof.recording():
                    pytest.fail("the block must not run")
                quick.submit(2)
            assert calls(recorded) == {"quick": 2}

    assert "shaderprof:" not in run(program)


def test_a_failed_or_empty_block_keeps_earlier_files_and_harms_no_later_block(run: Run) -> None:
    def program() -> None:
        import tempfile
        from pathlib import Path

        # The layer first hears of this block when its folder has long gone.
        with pytest.raises(KeyError), tempfile.TemporaryDirectory() as gone, shaderprof.recording(output=f"{gone}/t"):
            raise KeyError
        from kernels import Kernel, calls

        slow, quick = Kernel("slow", 20000), Kernel("quick", 5)
        Path("kept").mkdir()
        for output, is_profile in [("kept/t.pftrace", False), ("kept", True)]:

            def block(kernel: Kernel, times: int, fails: bool, to: str = output, deep: bool = is_profile) -> object:
                with shaderprof.recording(profile=deep, output=to, **({"no_why": True} if deep else {})) as recorded:
                    kernel.submit(times)
                    if fails:
                        raise KeyError
                return calls(recorded)

            with pytest.raises(KeyError):
                block(slow, 3, fails=True)
            # The failed block's work is still running.
            assert block(quick, 10, fails=False) == {"quick": 8 if is_profile else 10}
            files = {path: path.read_bytes() for path in Path("kept").iterdir()}
            for times in (2, 30):
                with pytest.raises(KeyError):
                    block(quick, times, fails=True)
            with shaderprof.recording(output="kept/t.pftrace") as empty:
                pass
            assert empty.trace is None
            assert any(path.suffix == ".spcap" for path in files) == is_profile
            assert {path: path.read_bytes() for path in Path("kept").iterdir()} == files

    assert "shaderprof:" not in run(program)


def test_faults_of_use_are_errors_with_a_next_step(run: Run) -> None:
    def program() -> None:
        import sys
        from pathlib import Path

        with pytest.raises(shaderprof.Error, match="(?s)never loaded.*no Vulkan instance"), shaderprof.recording():
            pass
        from kernels import Kernel

        with pytest.raises(shaderprof.Error, match="no GPU work"), shaderprof.recording(profile=True):
            pass
        with pytest.raises(shaderprof.Error, match="only with profile=True"):
            shaderprof.recording(top=2)
        with pytest.raises(shaderprof.Error, match="cannot be written"), shaderprof.recording(output="no/such.pftrace"):
            pytest.fail("the block must not run")
        with shaderprof.recording(output="kept.pftrace") as recorded:
            Kernel("one", 5).submit()
        assert recorded.trace == Path("kept.pftrace").absolute()
        with pytest.raises(shaderprof.Error, match="has been used"), recorded:
            pytest.fail("the block must not run")
        with pytest.raises(shaderprof.Error, match="no heatmap"):
            recorded.heatmap()
        with pytest.raises(shaderprof.Error):
            shaderprof.record([sys.executable, "-c", "import shaderprof; shaderprof.enable()"])

    assert "already measuring this whole process" in run(program)
