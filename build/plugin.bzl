"""Compiles, links and packs the canary. Bazel's own C++ rules would need a download."""

load("@local_toolchain//:defs.bzl", "TOOLS")
load("@wheel_version//:defs.bzl", "VERSION")

# PWD keeps the sandbox's path out of the debug information.
_ENV = {"PATH": TOOLS.PATH, "PWD": "/proc/self/cwd"}

def _device_code(ctx):
    """One bundle with the kernel for each gfx target. It needs neither HIP's headers nor a GPU."""
    bundle = ctx.actions.declare_file(ctx.label.name + ".hipfb")
    ctx.actions.run(
        executable = TOOLS.HIP_CXX,
        arguments = ["-x", "hip", "--cuda-device-only", "-nogpuinc", "-nogpulib", "-O2"] +
                    ["--offload-arch=" + target for target in TOOLS.GFX_TARGETS] +
                    [ctx.file.kernel.path, "-o", bundle.path],
        inputs = [ctx.file.kernel],
        outputs = [bundle],
        env = _ENV,
        mnemonic = "HipCompile",
        progress_message = "Compiling %{input} for " + ", ".join(TOOLS.GFX_TARGETS),
    )
    return bundle

def _compile(ctx, source, options, inputs):
    output = ctx.actions.declare_file(source.basename + ".o")
    ctx.actions.run(
        executable = TOOLS.CXX[0],
        arguments = TOOLS.CXX[1:] + ["-std=c++17", "-O1", "-g1", "-fPIC", "-fvisibility=hidden"] +
                    ["-isystem", ctx.attr._ffi_headers.label.workspace_root] + options +
                    ctx.fragments.cpp.copts + ctx.fragments.cpp.cxxopts +
                    ["-c", source.path, "-o", output.path],
        inputs = [source] + ctx.files._ffi_headers + inputs,
        outputs = [output],
        env = _ENV,
        mnemonic = "CppCompile",
        progress_message = "Compiling %{input}",
    )
    return output

def _ffi_library_impl(ctx):
    objects = [_compile(ctx, source, [], []) for source in ctx.files.srcs]
    if TOOLS.GFX_TARGETS:
        bundle = _device_code(ctx)
        embed = '-DDEVICE_CODE="%s"' % bundle.path
        objects.append(_compile(ctx, ctx.file.launcher, [embed], [bundle]))
    linkopts = TOOLS.LINKOPTS + ctx.attr.linkopts + ctx.fragments.cpp.linkopts
    if TOOLS.CXX_IS_CLANG and "-fsanitize=address" in linkopts:
        linkopts = linkopts + ["-shared-libasan"]
    library = ctx.actions.declare_file("lib%s.so" % ctx.label.name)
    ctx.actions.run(
        executable = TOOLS.CXX[0],
        arguments = TOOLS.CXX[1:] + ["-shared", "-o", library.path] +
                    [file.path for file in objects] + linkopts,
        inputs = objects,
        outputs = [library],
        env = _ENV,
        mnemonic = "CppLink",
        progress_message = "Linking %{output}",
    )
    return [DefaultInfo(files = depset([library]))]

ffi_library = rule(
    implementation = _ffi_library_impl,
    doc = "A shared library of XLA FFI handlers. It honours --copt, --cxxopt and --linkopt.",
    attrs = {
        "srcs": attr.label_list(allow_files = [".cc"]),
        "kernel": attr.label(allow_single_file = [".hip"], doc = "Built where HIP can be."),
        "launcher": attr.label(allow_single_file = [".cc"], doc = "Embeds and runs the kernel."),
        "linkopts": attr.string_list(),
        "_ffi_headers": attr.label(default = "@local_toolchain//:ffi_headers"),
    },
    fragments = ["cpp"],
)

def _wheel_impl(ctx):
    name = "%s-%s-py3-none-%s.whl" % (ctx.attr.package, VERSION, TOOLS.PLATFORM)
    output = ctx.actions.declare_file("dist/" + name)
    ctx.actions.run(
        executable = TOOLS.PYTHON,
        arguments = ["-I", ctx.file._packer.path, output.path] + [file.path for file in ctx.files.srcs],
        inputs = [ctx.file._packer] + ctx.files.srcs,
        outputs = [output],
        mnemonic = "PackWheel",
        progress_message = "Packing %{output}",
    )
    return [DefaultInfo(files = depset([output]))]

wheel = rule(
    implementation = _wheel_impl,
    doc = "A wheel of one flat package.",
    attrs = {
        "package": attr.string(mandatory = True),
        "srcs": attr.label_list(allow_files = True),
        "_packer": attr.label(default = "//build:pack_wheel.py", allow_single_file = True),
    },
)

def _unpacked_wheel_impl(ctx):
    site = ctx.actions.declare_directory("site-packages")
    ctx.actions.run(
        executable = TOOLS.PYTHON,
        arguments = ["-I", "-m", "zipfile", "--extract", ctx.file.wheel.path, site.path],
        inputs = [ctx.file.wheel],
        outputs = [site],
        mnemonic = "UnpackWheel",
    )
    return [DefaultInfo(files = depset([site]))]

unpacked_wheel = rule(
    implementation = _unpacked_wheel_impl,
    attrs = {"wheel": attr.label(allow_single_file = [".whl"])},
)
