"""Sort. Every byte is read, shuffled and written, so it loads the network and the disks."""

from mrbench.plan import Job, Scan, order, write

RECORDS = Scan("records")


def plan() -> Job:
    # A record begins with its key, so the order of whole records is that of their keys.
    return write(order("sorted", RECORDS, by=["record"]), "records")
