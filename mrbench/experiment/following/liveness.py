"""Whether a run's driver lives, as seen from any host, and without touching its folder."""

import os
import socket
from pathlib import Path

import psutil

from mrbench.locks import FolderLock
from mrbench.records.driver import DriverRecord


def is_copy(driver: DriverRecord, folder: Path) -> bool:
    """Say whether the driver wrote to another folder than this one."""
    try:
        return not folder.samefile(driver.folder)
    except OSError:
        return True


def is_alive(driver: DriverRecord, folder: Path) -> bool:
    """Say whether the driver's process lives: by its id on its own host, and else by its lock."""
    if driver.pid is None or driver.ending:
        return False
    lock = FolderLock(folder)
    if is_copy(driver, folder):  # or the same folder under another mount point
        return lock.is_being_renewed()
    if driver.pid_space != pid_space():
        return lock.is_fresh() or lock.is_being_renewed()
    try:
        process = psutil.Process(driver.pid)
        is_older = process.create_time() < driver.written + 1  # ids come round again
        return is_older and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def pid_space() -> str:
    """Name the processes that this one can see. A container has ids of its own."""
    try:
        namespace = str(Path("/proc/self/ns/pid").readlink())
    except OSError:  # not Linux
        namespace = ""
    return f"{socket.gethostname()} {os.getuid()} {namespace}"
