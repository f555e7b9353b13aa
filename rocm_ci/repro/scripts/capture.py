"""Bazel's `--run_under`: prints how the test would have been started."""

import json
import os
import sys

if __name__ == "__main__":
    argv = [os.path.abspath(sys.argv[1]), *sys.argv[2:]]
    print("\n" + json.dumps({"argv": argv, "cwd": os.getcwd(), "env": dict(os.environ)}))
