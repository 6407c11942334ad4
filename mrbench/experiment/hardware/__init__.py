"""Measures the nodes' links, disks and cores. docs/hardware.md gives the methods."""
