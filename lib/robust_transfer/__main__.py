"""``python -m robust_transfer`` is the command ``robust-transfer``."""

import sys

from robust_transfer.cli import main

if __name__ == "__main__":
    sys.exit(main())
