"""Folders that a released mrbench stored, and a way to see that one has not changed."""

from pathlib import Path

VERSION_1 = Path(__file__).with_name("version1")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
