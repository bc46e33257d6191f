"""Lets `python -m surehand` run the `surehand` command."""

import sys

from surehand.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
