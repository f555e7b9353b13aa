"""What the canary takes from the machine: compilers, XLA's FFI headers and Python."""

_HIP_COMPILERS = ["lib/llvm/bin/clang++", "llvm/bin/clang++", "bin/amdclang++", "bin/clang++"]

# Without TF_ROCM_AMDGPU_TARGETS, the kernel is built for those of these that the compiler knows.
_USUAL_TARGETS = ["gfx908", "gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1201"]

def _output(ctx, argv, remedy):
    done = ctx.execute(argv)
    if done.return_code:
        fail("%s failed. %s\n%s" % (argv[0], remedy, done.stderr))
    return done.stdout.strip()

def _python(ctx, variables):
    named = [ctx.getenv(variable) for variable in variables if ctx.getenv(variable)]
    found = named[0] if named else ctx.which("python3")
    if not found:
        fail("There is no python3 on PATH. Set --repo_env=PYTHON_BIN_PATH.")
    return str(found)

def _compiler(ctx):
    clang = ctx.getenv("CLANG_COMPILER_PATH")
    if clang:
        return [clang, "--driver-mode=g++"]
    named = ctx.getenv("CXX")
    for name in [named] if named else ["c++", "g++", "clang++"]:
        found = ctx.path(name) if "/" in name else ctx.which(name)
        if found and found.exists:
            return [str(found)]
    fail("There is no C++ compiler. Install g++ or clang, or name one in CXX.")

def _runtime_options(ctx, cxx):
    """A compiler from elsewhere, such as conda, has a newer libstdc++ than Python would load."""
    library = _output(ctx, cxx + ["-print-file-name=libstdc++.so"], "Check the compiler.")
    if library.startswith("/") and not str(ctx.path(library).realpath).startswith(("/usr/", "/lib")):
        return ["-static-libstdc++", "-Wl,--exclude-libs,ALL"]
    return []

def _hip_compiler(ctx):
    root = ctx.getenv("ROCM_PATH")
    if not (root and ctx.getenv("TF_NEED_ROCM")):
        return None

    # Debian has only versioned names.
    for name in _HIP_COMPILERS + ["bin/clang++-%d" % major for major in range(30, 14, -1)]:
        compiler = ctx.path(root).get_child(name)
        if compiler.exists:
            return compiler
    return None

def _gfx_targets(ctx, compiler):
    chosen = ctx.getenv("TF_ROCM_AMDGPU_TARGETS")
    if chosen:
        return chosen.split(",")
    listing = ctx.execute([compiler, "--target=amdgcn-amd-amdhsa", "-nogpulib", "--print-supported-cpus"])
    known = [line.strip() for line in (listing.stdout + listing.stderr).splitlines()]
    return [target for target in _USUAL_TARGETS if target in known]

def _toolchain_impl(ctx):
    python = _python(ctx, ["PYTHON_BIN_PATH"])
    jaxlib = _output(
        ctx,
        [python, "-I", "-c", "import jaxlib; print(jaxlib.__path__[0])"],
        "The canary needs a Python that has jax and absl-py.",
    )
    ctx.symlink(jaxlib + "/include/xla/ffi/api", "xla/ffi/api")
    cxx = _compiler(ctx)
    hip = _hip_compiler(ctx)

    # Compilers look for their assembler and linker on PATH.
    folders = [ctx.path(tool).dirname for tool in [cxx[0], ctx.which("ld"), hip] if tool]
    values = {
        "PYTHON": python,
        "CXX": cxx,
        "CXX_IS_CLANG": "clang" in _output(ctx, cxx + ["--version"], "Check the compiler."),
        "LINKOPTS": _runtime_options(ctx, cxx),
        "HIP_CXX": str(hip or ""),
        "GFX_TARGETS": _gfx_targets(ctx, hip) if hip else [],
        "PATH": ":".join([str(folder) for folder in folders] + ["/usr/bin", "/bin"]),
        "PLATFORM": "linux_" + {"amd64": "x86_64"}.get(ctx.os.arch, ctx.os.arch),
    }
    ctx.file("defs.bzl", "TOOLS = struct(**%r)\n" % values)
    ctx.file("BUILD.bazel", _filegroup("ffi_headers", "xla/ffi/api/*.h"))

toolchain_repository = repository_rule(implementation = _toolchain_impl, configure = True)

def _test_python_impl(ctx):
    python = _python(ctx, ["TEST_PYTHON_BIN_PATH", "PYTHON_BIN_PATH"])
    site = _output(
        ctx,
        [python, "-I", "-c", "import sysconfig; print(sysconfig.get_path('purelib'))"],
        "Name a working Python.",
    )

    # As inputs of each test, these keep a cached result from outliving the packages it ran on.
    for entry in ctx.path(site).readdir(watch = "yes") if ctx.path(site).exists else []:
        if entry.basename.endswith(".dist-info") and entry.get_child("RECORD").exists:
            ctx.symlink(entry.get_child("RECORD"), "records/" + entry.basename + ".txt")
    ctx.file("defs.bzl", "PYTHON = %r\n" % python)
    ctx.file("BUILD.bazel", _filegroup("records", "records/*"))

test_python_repository = repository_rule(implementation = _test_python_impl, configure = True)

def _version_impl(ctx):
    """Takes the ML_WHEEL_* variables that version JAX's wheels."""
    kind = ctx.getenv("ML_WHEEL_TYPE", "snapshot")
    dated = ".dev" + ctx.getenv("ML_WHEEL_BUILD_DATE", "0").replace("-", "")
    commit = ctx.getenv("ML_WHEEL_GIT_HASH", "").lstrip("0")[:9]
    custom = ctx.getenv("ML_WHEEL_VERSION_SUFFIX", "").replace("-", "")
    suffix = {
        "snapshot": ".dev0+selfbuilt",
        "release": custom,
        "nightly": dated,
        "custom": dated + ("+" + commit if commit else "") + custom,
    }[kind]
    ctx.file("defs.bzl", "VERSION = %r\n" % (ctx.attr.release + suffix))
    ctx.file("BUILD.bazel")

version_repository = repository_rule(implementation = _version_impl, attrs = {"release": attr.string()})

def _prebuilt_wheels_impl(ctx):
    ctx.file("BUILD.bazel", _filegroup("pkg", "site-packages/**"))

prebuilt_wheels_repository = repository_rule(
    implementation = _prebuilt_wheels_impl,
    doc = "Empty. `rocm_ci test` overrides it with the unpacked wheels.",
)

def _filegroup(name, pattern):
    text = "filegroup(name = %r, srcs = glob([%r], allow_empty = True), visibility = [%r])\n"
    return text % (name, pattern, "//visibility:public")
