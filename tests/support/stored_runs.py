"""Small run folders, for tests of what is stored and sent."""

from rocm_ci.diagnose.cause import Cause
from rocm_ci.results import folder as run_folder
from rocm_ci.results.manifest import write_manifest
from rocm_ci.results.record import FORMAT, Case, End, Header, Loaded, Machine, Verdict, Wheel

NOON = 1_800_014_400.0  # 2027-01-15T12:00:00Z
FAULT = "Memory access fault by GPU node-2"


def make_run(folder, name="run-1", *, created=NOON, ci=None, logs=2, finished=True):
    """A run with one pass and one crash. An unfinished one has no manifest, like a killed run."""
    header = Header(
        FORMAT,
        name,
        created,
        machine=Machine("host", rocm="7.2.0", gpus=["gfx942"]),
        wheels=[Wheel("jaxlib", "0.10.2", "jaxlib-0.10.2-py3-none-any.whl", "ab" * 32, "/dist")],
        ci=ci or {},
    )
    cause = Cause("gpu-memory-fault", "f00d", FAULT)
    with run_folder.recording(folder, header) as recorder:
        recorder.add(
            Loaded("3.12.1", "rocm", {"jax": "0.10.2.dev20270115+0123abc", "jaxlib": "0.10.2"}),
            Case("tests/a_test.py", "A.test_ok", Verdict.PASSED),
            Case("tests/a_test.py", "A.test_fault", Verdict.CRASHED, signal="SIGABRT", cause=cause),
        )
        if finished:
            recorder.add(End(created + 60))
            write_manifest(recorder.run)
    for number in range(logs):
        (folder / f"logs/{number}.log").write_text(f"log {number} of {name}\n")
    return folder


def tree(folder):
    """Each file's relative name and content."""
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}
