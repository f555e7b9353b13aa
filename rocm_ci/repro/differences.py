"""Names what differs between the recorded run and a replay of it."""

from collections.abc import Iterator, Sequence

from rocm_ci import console
from rocm_ci.repro.replay import Replay, recorded_settings
from rocm_ci.repro.subject import Subject
from rocm_ci.results import provenance
from rocm_ci.results.record import Loaded, Source, Wheel


def _compare(then: dict[str, str], now: dict[str, str]) -> Iterator[str]:
    for name in {**then, **now}:
        if then.get(name) != now.get(name):
            yield f"{name}: {then.get(name) or 'none'} in the run, {now.get(name) or 'none'} here"


def _facts(
    runner: str,
    backend: str,
    rocm: str,
    gpus: Sequence[str],
    source: Source,
    wheels: Sequence[Wheel],
) -> dict[str, str]:
    return {
        "runner": runner,
        "backend": backend,
        "ROCm": rocm,
        "GPU": ", ".join(sorted(set(gpus))),
        "commit": source.commit[:12] + " with local changes" * source.dirty,
        **{f"wheel {w.name}": f"{w.version} (sha256 {w.sha256[:12]})" for w in wheels},
    }


def before_trials(subject: Subject, replay: Replay) -> Iterator[str]:
    header, machine = subject.run.header, replay.machine
    runner = replay.workspace.settings.test.runner
    gpus, source = [gpu.name for gpu in machine.gpus], provenance.source(replay.program.root)
    was = header.machine
    yield from _compare(
        _facts(header.runner, header.backend, was.rocm, was.gpus, header.source, header.wheels),
        _facts(runner, machine.backend, machine.rocm, gpus, source, replay.wheels),
    )
    for name, value in replay.variables.withheld.items():
        option = console.command_line(["--env", f"{name}={value}"])
        yield f"{name}: recorded paths and secrets are not applied; if you trust it, add {option}"
    if dropped := replay.variables.dropped:
        yield f"{', '.join(dropped)}: set here and left out of the replay; --env sets a variable"
    then, now = recorded_settings(subject.run)["case_timeout"], replay.config.case_timeout
    if subject.case.fault == "hang" and isinstance(then, float) and now < then:
        yield f"case timeout: {then:g} s in the run, {now:g} s here, which a slow case may outlast"
    if header.compile_cache:
        yield "compile cache: used in the run, and never in a replay"
    if runner == "bazel":
        from rocm_ci.repro.bazel_program import sort_recorded_options

        if left_out := sort_recorded_options(subject)[1]:
            options = console.command_line(left_out)
            yield f"Bazel options: not applied; if you trust them, add -- {options}"


def in_process(subject: Subject, loaded: Loaded) -> Iterator[str]:
    """What only a test process can tell. A run's processes may differ, so the nearest counts."""

    def versions(each: Loaded) -> dict[str, str]:
        return {"Python": each.python, **each.packages}

    wheels = tuple(f"{wheel.name}:" for wheel in subject.run.header.wheels)
    lists = (list(_compare(versions(each), versions(loaded))) for each in subject.run.loaded)
    return (line for line in min(lists, key=len, default=[]) if not line.startswith(wheels))
