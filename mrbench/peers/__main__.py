"""The entry point of a peer's process, which is given its end of a pipe."""

import sys
from multiprocessing.connection import Connection

from mrbench.peers.process import serve

serve(Connection(int(sys.argv[1])))
