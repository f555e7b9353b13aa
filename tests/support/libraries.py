"""Small shared libraries made by the real compiler, wheels of them, and mock ROCm installs."""

import base64
import functools
import hashlib
import os
import re
import shutil
import struct
import subprocess
import sys
import tempfile
import zipfile
import zlib
from pathlib import Path

import pytest
import zstandard

HIP = "libamdhip64.so.7"
BLAS = "libhipblas.so.3"
NUMA = "librocm_sysdeps_numa.so.1"
PJRT = "jax_plugins/xla_rocm7/xla_rocm_plugin.so"
SITE = "lib/python3.12/site-packages"
_STAND_INS = {HIP: "int hipMalloc(void) { return 0; }"}
_UNSHARE = ["unshare", "--map-root-user"]
_LOAD = """
#include <dlfcn.h>
#include <stdio.h>
int main(int count, char **paths) {
  if (dlopen(paths[1], RTLD_NOW)) return 0;
  fputs(dlerror(), stderr);
  return 1;
}
"""


@functools.cache
def library(source="", *, needs=(), runpath="", rpath="", soname="", fatbin=b"", flags=()):
    """The bytes of a library in C that lists `needs`, which are linked against stand-ins."""
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        if fatbin:
            (folder / "fatbin").write_bytes(fatbin)
            section = '.section .hip_fatbin,\\"a\\"; .p2align 12; .incbin \\"fatbin\\"; .text'
            source += f'\n__asm__("{section}");'
        (folder / "a.c").write_text(source + "\nint answer(void) { return 42; }\n")
        for name in needs:
            (folder / name).write_bytes(stand_in(name))
        options = [*flags, "-Wl,--no-as-needed", *needs]
        if runpath or rpath:
            options += [f"-Wl,--{'enable' if runpath else 'disable'}-new-dtags"]
            options += ["-Xlinker", f"-rpath={runpath or rpath}"]
        if soname:
            options += [f"-Wl,-soname,{soname}"]
        compile_ = ["cc", "-shared", "-fPIC", "a.c", "-o", "out", *options]
        subprocess.run(compile_, cwd=folder, check=True)
        return (folder / "out").read_bytes()


def stand_in(soname):
    return library(_STAND_INS.get(soname, ""), soname=soname)


def bundle(*targets, version=0, method="zstd"):
    """A clang offload bundle: plain, or compressed with that version of the header."""
    ids = [b"host-x86_64-unknown-linux-gnu-"]
    ids += [f"hipv4-amdgcn-amd-amdhsa--{target}".encode() for target in targets]
    entries = (struct.pack("<QQQ", 4096, 8 * bool(n), len(id_)) + id_ for n, id_ in enumerate(ids))
    plain = b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(ids)) + b"".join(entries)
    plain = plain.ljust(4104, b"\0")
    if not version:
        return plain
    header = b"CCOB" + struct.pack("<HH", version, method == "zstd")
    data = zstandard.compress(plain) if method == "zstd" else zlib.compress(plain)
    return header.ljust({1: 20, 2: 24, 3: 32}[version], b"\0") + data


def make_wheel(
    folder,
    members,
    *,
    name="jax_rocm7_pjrt",
    version="0.10.2",
    platform="linux_x86_64",
    requires=(),
    after=None,
):
    """Packs `members`. `after` changes members once RECORD is made; None there removes one."""
    info = f"{name}-{version}.dist-info"
    tags = "".join(f"Tag: py3-none-{tag}\n" for tag in platform.split("."))
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    members = {
        **members,
        f"{info}/METADATA": (
            metadata + "".join(f"Requires-Dist: {r}\n" for r in requires)
        ).encode(),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\n{tags}".encode(),
    }
    rows = [f"{file},sha256={_digest(data)},{len(data)}\n" for file, data in members.items()]
    members[f"{info}/RECORD"] = "".join([*rows, f"{info}/RECORD,,\n"]).encode()
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{name}-{version}-py3-none-{platform}.whl"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for file, data in {**members, **(after or {})}.items():
            if data is not None:
                archive.writestr(file, data)
    return path


def _digest(data):
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")


def unpack(wheel, site):
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)


def load_error(path):
    """What the real dynamic loader says of a library, in a fresh process. Empty if it loads."""
    code = "import ctypes, sys; assert ctypes.CDLL(sys.argv[1]).answer() == 42"
    env = {name: value for name, value in os.environ.items() if name != "LD_LIBRARY_PATH"}
    argv = [sys.executable, "-IS", "-c", code, path]
    return subprocess.run(argv, env=env, capture_output=True, text=True).stderr


def load_error_below(root, path):
    """As `load_error`, with `root` as the loader's `/`, so that /usr and /opt are the mock's."""
    if not shutil.which("unshare") or subprocess.run([*_UNSHARE, "--root=/", "true"]).returncode:
        pytest.skip("this user cannot change the root folder")
    program = root / "load"
    if not program.exists():
        compile_ = ["cc", "-x", "c", "-", "-o", program, "-ldl"]
        subprocess.run(compile_, input=_LOAD, text=True, check=True)
        for file in re.findall(
            r"(/\S+) \(0x", subprocess.check_output(["ldd", program], text=True)
        ):
            (root / file[1:]).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, root / file[1:])
    argv = [*_UNSHARE, f"--root={root}", "/load", f"/{path.relative_to(root)}"]
    done = subprocess.run(argv, env={"PATH": os.environ["PATH"]}, capture_output=True, text=True)
    return (done.stderr or f"exit {done.returncode}") if done.returncode else ""


def mock_install(prefix, layout):
    """Lays out stand-ins below `prefix`, whose site-packages is `SITE`. Returns the root."""
    site = prefix / SITE
    site.mkdir(parents=True, exist_ok=True)
    root = {
        "classic": prefix / "opt/rocm-7.1.0",
        "therock": prefix / "therock",
        "therock-package": prefix / "opt/rocm/core-7.1",
        "therock-in-site": site / "rocm",
        "therock-pip": site / "_rocm_sdk_core",
        "therock-pip-family": site / "_rocm_sdk_core",
        "conda": prefix,
        "debian": prefix / "usr",
    }[layout]
    runtime = root / (f"lib/{os.uname().machine}-linux-gnu" if layout == "debian" else "lib")
    math = {
        "therock-pip": site / "_rocm_sdk_libraries/lib",
        "therock-pip-family": site / "_rocm_sdk_libraries_gfx94X_dcgpu/lib",
    }.get(layout, runtime)
    files = {runtime / HIP: stand_in(HIP), math / BLAS: stand_in(BLAS)}
    if layout.startswith("therock"):
        files[runtime / "rocm_sysdeps/lib" / NUMA] = stand_in(NUMA)
    if "pip" in layout:
        files[site / "rocm_sdk_core-7.1.0.dist-info/METADATA"] = b"Name: rocm-sdk-core\n"
    elif layout == "conda":
        files[root / "conda-meta/hip-runtime-amd-7.1.0-h1_0.json"] = b"{}"
    elif layout == "debian":
        header = b"#define HIP_VERSION_MAJOR 7\n#define HIP_VERSION_MINOR 1\n"
        files[root / "include/hip/hip_version.h"] = header
    else:
        files[root / ".info/version"] = b"7.1.0-83\n"
    for file, data in files.items():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(data)
    return root
