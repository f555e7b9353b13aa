"""Starts the guard as a script, wherever its package has been copied to."""

import importlib
import os
import sys

if __name__ == "__main__":
    parent, package = os.path.split(os.path.dirname(os.path.abspath(__file__)))
    sys.path.append(parent)
    sys.exit(importlib.import_module(f"{package}.main").main())
