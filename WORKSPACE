workspace(name = "rocm_canary")

load(
    "//build:repositories.bzl",
    "prebuilt_wheels_repository",
    "test_python_repository",
    "toolchain_repository",
    "version_repository",
)

toolchain_repository(name = "local_toolchain")

test_python_repository(name = "test_python")

version_repository(
    name = "wheel_version",
    release = "0.1.0",
)

prebuilt_wheels_repository(name = "prebuilt_wheels")
