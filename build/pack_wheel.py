"""Packs files into a reproducible wheel of one flat package: pack_wheel.py WHEEL FILE..."""

import base64
import hashlib
import sys
import zipfile
from pathlib import Path


def pack(wheel: Path, sources: list[Path]) -> None:
    package, version, tag = wheel.stem.split("-", 2)
    info = f"{package}-{version}.dist-info"
    members = {f"{package}/{source.name}": source.read_bytes() for source in sorted(sources)}
    members[f"{info}/METADATA"] = (
        f"Metadata-Version: 2.1\nName: {package}\nVersion: {version}\n"
        "Summary: An XLA FFI plugin that proves a machine's build and test set-up\n"
        "Requires-Dist: jax\n"
    ).encode()
    members[f"{info}/WHEEL"] = (
        f"Wheel-Version: 1.0\nGenerator: pack_wheel.py\nRoot-Is-Purelib: false\nTag: {tag}\n"
    ).encode()
    rows = [f"{name},sha256={_digest(data)},{len(data)}\n" for name, data in members.items()]
    members[f"{info}/RECORD"] = "".join([*rows, f"{info}/RECORD,,\n"]).encode()
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, data in members.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o100755 if name.endswith(".so") else 0o100644) << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")


if __name__ == "__main__":
    pack(Path(sys.argv[1]), [Path(argument) for argument in sys.argv[2:]])
