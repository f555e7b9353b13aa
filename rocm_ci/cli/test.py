"""`rocm_ci test`."""

from pathlib import Path
from typing import Any

import click

from rocm_ci.cli import options
from rocm_ci.errors import UsageError


def env_pairs(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    if bad := [value for value in values if "=" not in value]:
        raise click.BadParameter(f"{bad[0]} is not NAME=VALUE")
    return dict(value.split("=", 1) for value in values)


@click.command(cls=options.BazelCommand)
@click.argument("named", metavar="[TARGET|FILE|CASE]...", nargs=-1)
@click.option("--runner", type=click.Choice(["bazel", "direct"]), help="[default: bazel]")
@click.option(
    "--backend",
    type=click.Choice(["auto", "rocm", "cuda", "cpu"]),
    help="[default: the workspace's]",
)
@click.option("--python", metavar="EXE", help="The direct runner's interpreter.")
@click.option("--wheels", metavar="DIR", help="Test these wheels; a folder or an s3:// address.")
@click.option(
    "-k",
    "--filter",
    multiple=True,
    metavar="TEXT",
    help="Only cases whose name holds this text, or matches this glob. Repeatable.",
)
@click.option(
    "--deselect", multiple=True, metavar="ID", help="Leave out a target, class or case. Repeatable."
)
@click.option("--tags", multiple=True, metavar="LIST", help="Bazel tag filters, as in gpu,-slow.")
@click.option(
    "--target-file",
    "target_files",
    multiple=True,
    type=options.FILE,
    help="Read target patterns from a file. Repeatable.",
)
@click.option("--partition", metavar="I/N", help="Run the I-th of N shares of the cases.")
@click.option("--known-issues", type=options.FILE, help="A file of skips and expected failures.")
@click.option(
    "-j",
    "--jobs",
    type=click.IntRange(1),
    help="Test processes at once. [default: sized from the machine]",
)
@click.option("--shards", metavar="auto|build|N", help="Bazel shards per target. [default: auto]")
@click.option(
    "--case-timeout",
    type=click.FloatRange(0, min_open=True),
    metavar="SECONDS",
    help="A case that takes longer is a hang. [default: 600]",
)
@click.option(
    "--retries", type=click.IntRange(0), help="Rerun a failed case up to this many times."
)
@click.option(
    "--max-crashes",
    type=click.IntRange(0),
    help="Crashes in a row that stop a target; 0 never stops. [default: 10]",
)
@click.option(
    "--compile-cache",
    type=options.FOLDER,
    help="Keep XLA's compilations here. It skips the compiler under test.",
)
@click.option("--x64/--no-x64", default=None, help="Set JAX_ENABLE_X64.")
@click.option(
    "--env",
    multiple=True,
    metavar="NAME=VALUE",
    callback=env_pairs,
    help="Set a variable for the tests. Repeatable.",
)
@click.option(
    "--test-arg",
    "test_args",
    multiple=True,
    metavar="ARG",
    help="Pass an argument to each test. Repeatable.",
)
@click.option("--resume", metavar="RUN", help="Finish a run that was killed or interrupted.")
@click.option(
    "--last-failed", is_flag=True, help="Run what failed, crashed or never ran in the latest run."
)
@click.option("--out", type=options.FOLDER, help="The run folder. [default: .rocm_ci/runs/ID]")
@options.bazel_option
@options.place_options
@options.dry_run_option
@options.json_option
def command(
    named: tuple[str, ...],
    resume: str | None,
    last_failed: bool,
    out: Path | None,
    bazel: str | None,
    place: options.Place,
    dry_run: bool,
    as_json: bool,
    bazel_args: tuple[str, ...],
    **flags: Any,
) -> int:
    """Run tests under the guard. A crash or hang is pinned on its case and costs one restart.

    \b
    Examples:
      rocm_ci test
      rocm_ci test --backend cpu //tests:ode_test_cpu -k decay
      rocm_ci test --runner direct --python venv/bin/python tests/api_test.py::JitTest
      rocm_ci test --resume latest
    """
    from dataclasses import replace

    from rocm_ci import console
    from rocm_ci.cli.remote_paths import local_path
    from rocm_ci.report.document import run_document
    from rocm_ci.report.publish import publish
    from rocm_ci.report.terminal import print_summary
    from rocm_ci.results import folder as folders
    from rocm_ci.testing import rerun, session
    from rocm_ci.testing.planning import Choice
    from rocm_ci.testing.progress import Progress
    from rocm_ci.wheels.run_setup import prepare

    if (resume or last_failed) and (named or (resume and (last_failed or out))):
        raise UsageError(
            "--resume and --last-failed take their tests from the earlier run",
            "Give one of them and no targets. --resume also keeps the run's folder.",
        )
    workspace = place.open(bazel=bazel, test=flags)
    choice, earlier = Choice(named), None
    if resume or last_failed:
        earlier = folders.read(folders.locate(resume or folders.LATEST, workspace.state))
        choice = rerun.unfinished(earlier) if resume else rerun.failed(earlier)
        given = {key: value for key, value in flags.items() if value not in (None, (), {})}
        place = replace(place, profiles=place.profiles or tuple(earlier.header.profiles))
        workspace = place.open(
            bazel=bazel, test=rerun.settings_of(earlier, resume=bool(resume)) | given
        )
        if workspace.settings.test.runner == "bazel":
            bazel_args = (*rerun.bazel_args_of(earlier), *bazel_args)

    wheels = workspace.settings.test.wheels
    wheels_dir = local_path(wheels, workspace, "wheels") if wheels else None
    ready = prepare(workspace, choice, wheels_dir, bazel_args, dry_run=dry_run)
    if dry_run:
        commands = [console.command_line(argv) for argv in ready.runner.commands()]
        if as_json:
            options.print_json({"commands": commands})
        else:
            console.out("\n".join(commands))
        return 0

    if earlier and earlier.folder and resume:
        rerun.check_same_subject(earlier, ready.machine.backend, ready.wheels)
        folder, header = earlier.folder, None
    else:
        header = session.make_header(
            workspace,
            ready.machine,
            ready.runner,
            ready.wheels,
            ready.selection,
            bazel_args,
            place.profiles,
        )
        folder = session.new_folder(workspace, header, out)
    run = session.execute(ready.runner, folder, header, ready.classifier, Progress())
    publish(run, workspace)
    print_summary(run, console.say if as_json else console.out)
    if as_json:
        options.print_json(run_document(run))
    return run.exit_code
