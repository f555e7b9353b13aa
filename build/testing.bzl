"""Test rules for absltest files."""

load("@test_python//:defs.bzl", "PYTHON")

bool_flag = rule(implementation = lambda ctx: [], build_setting = config.bool(flag = True))

_LAUNCHER = """\
#!/bin/sh
root="${{TEST_SRCDIR:-$0.runfiles}}/{workspace}"
export PYTHONPATH="${{PYTHONPATH:+$PYTHONPATH:}}{imports}"
export PYTHONSAFEPATH=1 PYTHONNOUSERSITE=1
exec {python} "$root/{main}" "$@"
"""

def _python_test_impl(ctx):
    main = ctx.file.main
    imports = {main.short_path.rpartition("/")[0]: None}
    for file in ctx.files.packages:
        head, site, _ = file.short_path.partition("site-packages")
        imports[head + site] = None
    launcher = ctx.actions.declare_file(ctx.label.name)
    ctx.actions.write(
        launcher,
        _LAUNCHER.format(
            workspace = ctx.workspace_name,
            imports = ":".join(["$root/" + folder for folder in imports]),
            python = "'%s'" % PYTHON.replace("'", "'\\''"),
            main = main.short_path,
        ),
        is_executable = True,
    )
    files = [main] + ctx.files.data + ctx.files.packages + ctx.files._records
    return [
        DefaultInfo(executable = launcher, runfiles = ctx.runfiles(files)),
        RunEnvironmentInfo(environment = ctx.attr.env),
    ]

_python_test = rule(
    implementation = _python_test_impl,
    test = True,
    attrs = {
        "main": attr.label(allow_single_file = [".py"]),
        "data": attr.label_list(allow_files = True),
        "packages": attr.label_list(doc = "Files in site-packages folders."),
        "env": attr.string_dict(),
        "_records": attr.label(default = "@test_python//:records"),
    },
)

def python_test(name, main = None, **kwargs):
    """Runs `main`, by default NAME.py, with its folder on the import path.

    Args:
      name: The target's name.
      main: The test file.
      **kwargs: `data`, `env`, and what every test takes, such as `shard_count` and `tags`.
    """
    _python_test(name = name, main = main or name + ".py", **kwargs)

def canary_test(name, **kwargs):
    """A `python_test` that can import the wheel under test."""
    python_test(name = name, packages = [Label("//build:plugin_under_test")], **kwargs)
