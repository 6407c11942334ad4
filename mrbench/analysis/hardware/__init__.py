"""Conclusions from a measurement of links, disks and cores. docs/hardware.md has the rules."""

from mrbench.analysis.hardware.diagnosis import faults
from mrbench.analysis.hardware.fault import Fault
from mrbench.analysis.hardware.typical import summary

__all__ = ["Fault", "faults", "summary"]
