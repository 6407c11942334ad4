import sys

from mrbench.cli.main import main

sys.exit(main())
