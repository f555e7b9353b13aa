"""Where the machine's /sys, /dev, /opt and /usr are read from."""

import os
from pathlib import Path


def system_path(path: str) -> Path:
    """An absolute path of this machine, or the same path under `ROCM_CI_SYSROOT`."""
    return Path(os.environ.get("ROCM_CI_SYSROOT") or "/").absolute() / path.lstrip("/")
