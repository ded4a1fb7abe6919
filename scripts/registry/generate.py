#!/usr/bin/env python3
"""Writes the crates' tables of Vulkan from the registry that requirements.txt pins."""

import argparse
import sys
from pathlib import Path

import commands
import features
import formats
import structures
from vulkan_object import get_vulkan_object

CRATES = Path(__file__).resolve().parents[2] / "crates"
TABLES = {
    "capture/src/format_table.rs": formats.table,
    "gpu/src/feature_table.rs": features.feature_table,
    "gpu/src/size_table.rs": structures.size_table,
    "layer/src/descriptions/table.rs": structures.layout_table,
    "layer/src/registry/table.rs": commands.table,
    "replay/src/capability_table.rs": features.capability_table,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if a table is out of date")
    check: bool = parser.parse_args().check
    registry = get_vulkan_object()
    for name, write in TABLES.items():
        path, text = CRATES / name, write(registry)
        if not check:
            path.write_text(text, encoding="utf-8")
        elif not path.exists() or path.read_text(encoding="utf-8") != text:
            sys.exit(f"{path} is out of date. Install requirements.txt and run this script without --check.")


if __name__ == "__main__":
    main()
