"""`python -m ttc.opt`."""

import sys

from ttc.opt import main

if __name__ == "__main__":
    sys.exit(main())
