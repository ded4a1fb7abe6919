"""Measures what `enable()` costs a wgpu program that is not being recorded, and what a recording adds to its block.

Run it with the Python of an environment that has a release wheel and wgpu.
"""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

import shaderprof

PAIRS = 21
SUBMITS = 200
DISPATCHES = 20


def median_seconds(work: Callable[[], object], times: int) -> float:
    def seconds() -> float:
        started = time.perf_counter()
        work()
        return time.perf_counter() - started

    return statistics.median(seconds() for _ in range(times))


def measure(kind: str) -> float:
    if kind != "plain":
        shaderprof.enable()
    from kernels import Kernel, device

    kernel = Kernel("tiny", 1)

    def step() -> None:
        device.queue.submit([kernel.encode(DISPATCHES)])
        device.queue.read_buffer(kernel.buffer, size=4)

    def recorded_step() -> None:
        with shaderprof.recording():
            step()

    step()
    return median_seconds(recorded_step, PAIRS) if kind == "recorded" else median_seconds(step, SUBMITS)


def in_own_process(kind: str) -> float:
    return float(subprocess.run([sys.executable, __file__, kind], capture_output=True, check=True).stdout)


def main() -> None:
    recorded = in_own_process("recorded")
    # The time to wake a driver's thread on another core varies more than what is measured.
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    pairs = [(in_own_process("plain"), in_own_process("enabled")) for _ in range(PAIRS)]
    low, median, high = statistics.quantiles([enabled / plain for plain, enabled in pairs])
    print(f"a step alone: {statistics.median(plain for plain, _ in pairs) * 1e3:.2f} ms")
    print(f"after enable(): {median:.3f}x, with quartiles {low:.3f} and {high:.3f} over {PAIRS} pairs of processes")
    print(f"a step in a recording of its own: {recorded * 1e3:.0f} ms")


if __name__ == "__main__":
    if sys.argv[1:]:
        print(measure(sys.argv[1]))
    else:
        main()
