import sys
from multiprocessing.connection import Connection

from mrbench.peers.process import serve

serve(Connection(int(sys.argv[1])))
