"""Calls a Slang function that Python writes, through SlangPy, at two sizes.

The argument is a number of rounds. Only the first shows in the result.
"""

import sys

import numpy as np
import slangpy as spy

FUNCTIONS = """
uint churn(uint x) {
    for (uint k = 0; k < 100; k++) x = (x ^ (x >> 7)) * 1664525u + k;
    return x;
}

uint mix(uint seed) {
    uint shown = churn(seed), wasted = shown;
    for (uint round = 1; round < ROUNDS; round++) wasted = churn(wasted);
    return shown + uint(wasted == 0x12345678);
}
"""


def main() -> None:
    device = spy.create_device(spy.DeviceType.vulkan)
    module = spy.Module.load_from_source(device, "mixing", FUNCTIONS.replace("ROUNDS", sys.argv[1]))
    for count in (4096, 1024):
        seeds = np.arange(count, dtype=np.uint32)
        for _ in range(3):
            module.mix(seeds, _result="numpy")


if __name__ == "__main__":
    main()
