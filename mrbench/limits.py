"""The least and the most that a run may ask for."""

LARGEST_SF = 100_000
MOST_NODES = 10_000
MOST_THREADS = 4096
MOST_REPEATS = 10_000
MOST_STREAMS = 128
MOST_MAPS = 1_000_000
MOST_REDUCERS = 1 << 16  # reducer numbers fit 16 bits, which NumPy sorts in linear time

#: Of a worker, in bytes.
LEAST_MEMORY = 512 << 20  # the libraries alone take half of this
ENOUGH_MEMORY = 10**9  # for each of its threads
LEAST_HARDWARE_S = 10  # for a measurement of links, disks and cores
