"""Exits 1 unless the hot cells of a heatmap's .npy file overlap a rectangle by 95%."""

import argparse

import numpy as np

LEAST_OVERLAP = 0.95


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    for name in ("width", "height", "left", "top", "right", "bottom"):
        parser.add_argument(name, type=int)
    given = parser.parse_args()
    if not (0 <= given.left < given.right <= given.width and 0 <= given.top < given.bottom <= given.height):
        parser.error("the rectangle is empty, or not inside the map")

    ticks = np.load(given.file)
    shape = (given.height, given.width)
    if ticks.dtype != np.float32 or ticks.shape != shape:
        raise SystemExit(f"{given.file}: {ticks.dtype} of shape {ticks.shape}, and not float32 of shape {shape}")
    planted = np.zeros(shape, bool)
    planted[given.top : given.bottom, given.left : given.right] = True
    # Pre-emption only ever adds time, so the lower quartile is the planted work's true level.
    found = ticks > np.quantile(ticks[planted], 0.25) / 3
    overlap = np.count_nonzero(found & planted) / np.count_nonzero(found | planted)
    print(f"overlap {overlap:.1%}")
    if overlap < LEAST_OVERLAP:
        raise SystemExit(f"{given.file}: the hot cells are not the planted rectangle")


if __name__ == "__main__":
    main()
