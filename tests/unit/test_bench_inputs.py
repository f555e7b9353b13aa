"""Workloads, requirement files and metrics lines."""

import contextlib
import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rocm_ci.bench import requirements, steps, workloads
from rocm_ci.bench.catalogue import maxtext_facts
from rocm_ci.config.bench import BenchSettings, Workload
from rocm_ci.errors import UsageError


def test_a_workload_lies_over_the_one_it_extends_and_beneath_the_flags():
    mine = {
        "long": Workload(extends="llama3-8b", args={"max_target_length": "8192"}, xla_flags=()),
        "llama2-7b": Workload(env={"GPU_MAX_HW_QUEUES": "4"}),
    }
    settings = BenchSettings(workloads=mine, maxtext_args={"steps": "9"}, warmup=0)
    workload = workloads.resolve("long", settings)
    assert (workload.args["model_name"], workload.args["max_target_length"]) == (
        "llama3-8b",
        "8192",
    )
    assert (workload.env["GPU_MAX_HW_QUEUES"], workload.xla_flags) == ("4", ())
    assert (workload.steps, workload.warmup, workload.needs_gpu) == (9, 0, True)


@pytest.mark.parametrize(
    ("workload", "text"),
    [
        (Workload(extends="mine"), "mine extends mine"),
        (Workload(extends="tny"), "unknown model tny, which mine extends"),
        (Workload(command=("x",), pattern="("), "not valid"),
        (Workload(command=("x",), pattern="x"), "no group named seconds"),
        (Workload(command=("echo 'x",)), "No closing quotation"),
        (Workload(command=(" ",)), "is empty"),
    ],
)
def test_a_bad_workload_is_refused(workload, text):
    with pytest.raises(UsageError, match=text):
        workloads.resolve("mine", BenchSettings(workloads={"mine": workload}))


@pytest.mark.parametrize(
    ("jax", "maxtext"), [("", "0.2.4"), ("0.8.0", "0.2.2"), ("0.10.0", "0.2.4"), ("1.0", "0.2.7")]
)
def test_maxtext_is_chosen_to_fit_the_jax(jax, maxtext):
    assert maxtext_facts().release_for(jax).maxtext == maxtext


def test_only_jax_itself_is_dropped_from_requirements():
    dropped = ["jax", "JAX[rocm]>=1", "jaxlib==1", "jax_rocm7_plugin @ file:///p.whl"]
    dropped += ["jax-rocm7-pjrt", "file:///w/jaxlib-0.9.1-cp312-cp312-linux_x86_64.whl"]
    kept = [
        "jaxtyping",
        "jax-triton",
        "drjax>=1",
        "git+file:///jax/tokamax.git",
        "jax_tpu_embedding",
    ]
    assert requirements.without_jax([*dropped, *kept]) == kept


def test_requirement_files_may_include_each_other(tmp_path):
    (tmp_path / "a.txt").write_text("one  # why\r\n\r\n-r b.txt\r\n", "utf-8-sig")
    (tmp_path / "b.txt").write_text("-ra.txt\ntwo @ file:///x#egg=two\n-c c.txt")
    expected = ["zero", "one", "two @ file:///x#egg=two", f"-c {tmp_path}/c.txt"]
    assert requirements.expand(["zero", "a.txt"], [tmp_path]) == expected


def test_the_lines_of_maxtext_are_read_with_their_bare_nan():
    step = steps.from_metrics('{"step": 3.0, "perf/step_time_seconds": 2, "learning/loss": NaN}', 0)
    assert (step.step, step.seconds, steps.has_bad_loss(step)) == (3, 2, True)
    assert steps.from_metrics('{"step": 3.0, "eval/avg_loss": 1}', 0) is None


_VALUES = st.none() | st.floats() | st.integers() | st.text(max_size=3) | st.lists(st.none())
_KEYS = st.sampled_from(["step", "seconds", "loss", "tokens_per_second"])


@given(st.text() | st.dictionaries(_KEYS, _VALUES).map(json.dumps))
def test_any_line_is_a_sound_step_or_none_or_refused(line):
    with contextlib.suppress(steps.BadStep):
        step = steps.from_metrics(line, 0)
        assert step is None or 0 < step.seconds < math.inf
