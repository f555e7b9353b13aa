"""`rocm_ci explain`, and the classifier on the output of processes that really die."""

import gzip
import os
import resource
import signal
import subprocess
import sys
import zipfile

import pytest

from rocm_ci.diagnose.classify import Classifier
from tests.support.cli import rocm_ci

FAULT = "Memory access fault by GPU node-1 (Agent handle: 0x1) on address 0x2. Reason: Unknown.\n"
PROGRAM = r"""
#include <assert.h>
#include <stdlib.h>
#include <stdexcept>
int read_freed() { volatile char *p = (char *)malloc(8); free((void *)p); return p[0]; }
int read_freed_too() { volatile char *p = (char *)malloc(8); free((void *)p); return p[0]; }
int main(int, char **argv) {
  void *volatile p = malloc(8);
  switch (argv[1][0]) {
    case 'd': free(p); free(p); break;
    case 't': throw std::runtime_error(argv[1]);
    case 'n': p = new char[(size_t)1 << 60]; break;
    case 'a': assert(!p); break;
    case 'u': return read_freed();
    case 'v': return read_freed_too();
  }
}
"""


def cause_of(*argv, env=None, hang=False):
    done = subprocess.run(
        argv,
        env={**os.environ, **(env or {})},
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CORE, (0, 0)),
    )
    assert done.returncode
    name = signal.Signals(-done.returncode).name if done.returncode < 0 else ""
    return Classifier().explain(done.stderr, signal=name, hang=hang)


def python(code, **options):
    return cause_of(sys.executable, "-X", "faulthandler", "-c", code, **options)


def compiled(folder, *flags):
    (folder / "crash.cc").write_text(PROGRAM)
    subprocess.run(["c++", "-w", *flags, folder / "crash.cc", "-o", folder / "crash"], check=True)
    return folder / "crash"


def test_native_crashes(tmp_path):
    program = compiled(tmp_path)
    assert cause_of(program, "double free").kind == "heap-corruption"
    assert cause_of(program, "new").kind == "out-of-memory"
    assert "Assertion `!p' failed" in cause_of(program, "assert").line
    thrown = cause_of(program, "throw this")
    assert thrown.kind == "cxx-exception"
    assert thrown.line.endswith("what(): throw this")
    assert thrown.fingerprint != cause_of(program, "throw that").fingerprint


def test_address_sanitizer(tmp_path):
    program = compiled(tmp_path, "-g", "-fsanitize=address")
    first, again, other = (cause_of(program, mode) for mode in "uuv")
    assert first.kind == other.kind == "sanitizer"
    assert first.line != again.line
    assert first.fingerprint == again.fingerprint != other.fingerprint


def test_silent_crashes_are_placed_by_their_frame():
    code = "import ctypes, os\ndef f(): {}\ndef g(): f()\n{}()"
    abort = python(code.format("os.abort()", "f"))
    segfault = python(code.format("ctypes.string_at(0)", "f"))
    assert abort.kind == segfault.kind == "unknown"
    assert "in string_at" in segfault.stack
    assert abort.fingerprint == python(code.format("os.abort()", "g")).fingerprint
    assert abort.fingerprint != segfault.fingerprint


def test_a_hang_shows_the_main_thread():
    code = """if 1:
        import faulthandler, threading
        def stuck(): threading.Thread(target=threading.Event().wait).start(); watch(); block()
        def watch(): faulthandler.dump_traceback_later(0.2, exit=True)
        def block(): threading.Event().wait()
        stuck()"""
    cause = python(code, hang=True)
    assert "in stuck" in cause.stack
    assert "--case-timeout" in cause.advice


def test_a_missing_library():
    assert python("import ctypes; ctypes.CDLL('libabsent.so.7')").kind == "load-error"


def test_a_flag_that_xla_does_not_know():
    env = {"XLA_FLAGS": "--xla_no_such_flag=1", "JAX_PLATFORMS": "cpu"}
    cause = python("import jax; jax.devices()", env=env)
    assert cause.kind == "xla-fatal"
    assert "--xla_no_such_flag" in cause.line
    assert "XLA_FLAGS holds" in cause.advice


def test_a_file_gzip_and_standard_input_agree(tmp_path):
    (tmp_path / "a.log").write_bytes(b"\xff\xfe\n" + FAULT.encode())
    (tmp_path / "a.log.gz").write_bytes(gzip.compress(FAULT.encode()))
    plain, packed, piped = (
        rocm_ci("explain", name, "--json", cwd=tmp_path, stdin=FAULT, expect=0).json
        for name in ("a.log", "a.log.gz", "-")
    )
    assert plain == packed == piped
    assert set(plain) == {"kind", "line", "kernel", "advice", "fingerprint", "stack"}
    assert (plain["kind"], plain["line"]) == ("gpu-memory-fault", FAULT.strip())


def test_an_empty_log_is_unknown(tmp_path):
    shown = rocm_ci("explain", "-", cwd=tmp_path, stdin="", expect=0).stdout
    assert shown.split()[:2] == ["kind:", "unknown"]


@pytest.mark.parametrize(
    "content",
    [None, b"plain", gzip.compress(FAULT.encode())[:-12]],
    ids=["missing", "not-gzip", "cut-off"],  # gzip's bytes hold the time, and workers compare ids.
)
def test_a_log_that_cannot_be_read_is_a_usage_error(tmp_path, content):
    if content:
        (tmp_path / "a.gz").write_bytes(content)
    assert "a.gz" in rocm_ci("explain", "a.gz", cwd=tmp_path, expect=2).stderr


def test_a_zip_of_logs_is_not_taken_for_a_healthy_log(tmp_path):
    with zipfile.ZipFile(tmp_path / "logs.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("job.txt", FAULT)
    assert "unzip -p" in rocm_ci("explain", "logs.zip", cwd=tmp_path, expect=2).stderr


def test_signatures_come_from_the_setting_or_the_flag(tmp_path):
    (tmp_path / "rocm_ci.yaml").write_text("signatures: a.yaml")
    (tmp_path / "a.yaml").write_text("signatures: [{kind: gpu-hang, text: wedged}]")
    (tmp_path / "b.yaml").write_text("signatures: [{kind: no-gpu, text: wedged}]")
    for flags, kind in [((), "gpu-hang"), (("--signatures", "b.yaml"), "no-gpu")]:
        result = rocm_ci("explain", "-", "--json", *flags, cwd=tmp_path, stdin="it is wedged")
        assert result.json["kind"] == kind
