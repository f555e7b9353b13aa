#!/usr/bin/env python3
"""Configures and builds the canary, with the ROCm flags of JAX's build/build.py.

Example, from the top folder and with a Python that has jax and absl-py:
  python build/build.py build --rocm_path=/opt/rocm --rocm_amdgpu_targets=gfx942
"""

import argparse
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

WHEEL_BUILD_TARGET_DICT = {"rocm-canary": "//build/plugin:wheel"}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("command", choices=["build"])
    add("--wheels", choices=list(WHEEL_BUILD_TARGET_DICT), default="rocm-canary")
    add("--python_version", help="Use this pythonX.Y from PATH. [default: the running one]")
    add("--rocm_path", help="A ROCm install. With its compiler, the wheel gets a HIP kernel.")
    add("--rocm_amdgpu_targets", help="The kernel's gfx targets, separated by commas.")
    add("--clang_path", help="Compile with this clang. [default: CXX, else c++]")
    add("--bazel_path", default="bazel")
    add("--bazel_startup_options", action="append", default=[], help="Repeatable.")
    add("--bazel_options", action="append", default=[], help="Repeatable.")
    add("--output_path", type=Path, default=Path("dist"), help="Where the wheel goes.")
    add("--configure_only", action="store_true", help="Only write .jax_configure.bazelrc.")
    add("--dry_run", action="store_true", help="Print the configuration and the command.")
    return parser.parse_args()


def configuration(args: argparse.Namespace) -> str:
    running = f"{sys.version_info.major}.{sys.version_info.minor}"
    other = f"python{args.python_version}"
    python = sys.executable if args.python_version in (None, running) else shutil.which(other)
    variables = {
        "PYTHON_BIN_PATH": python or other,
        "ROCM_PATH": args.rocm_path,
        "TF_ROCM_AMDGPU_TARGETS": args.rocm_amdgpu_targets,
        "CLANG_COMPILER_PATH": args.clang_path,
    }
    options = ["--config=rocm"] if args.rocm_path else []
    options += [f"--repo_env={name}={value}" for name, value in variables.items() if value]
    return "".join(f"build {shlex.quote(option)}\n" for option in options + args.bazel_options)


def main() -> int:
    args = parse_arguments()
    bazel = [args.bazel_path, *args.bazel_startup_options]
    target = WHEEL_BUILD_TARGET_DICT[args.wheels]
    if args.dry_run:
        print(configuration(args) + shlex.join([*bazel, "build", target]))
        return 0
    Path(".jax_configure.bazelrc").write_text(configuration(args))
    if args.configure_only:
        return 0
    if not shutil.which(args.bazel_path):
        sys.exit(
            f"There is no {args.bazel_path}. Name one with --bazel_path, or use rocm_ci build."
        )
    if code := subprocess.call([*bazel, "build", target]):
        return code
    built = subprocess.check_output([*bazel, "cquery", "--output=files", target], text=True)
    wheel = Path(built.strip())
    args.output_path.mkdir(parents=True, exist_ok=True)
    print(shutil.copyfile(wheel, args.output_path / wheel.name))
    return 0


if __name__ == "__main__":
    sys.exit(main())
