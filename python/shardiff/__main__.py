"""`python -m shardiff` is the command line, for when the environment's scripts are not on PATH."""

import os
import sys

from . import Error, find_binary

try:
    os.execv(find_binary(), ["shardiff", *sys.argv[1:]])
except (Error, OSError) as error:
    # An uncaught exception would exit 1, which means "different".
    print(f"error: {error}", file=sys.stderr)
    sys.exit(2)
