"""Has unittest run exactly the cases that `cases.json` beside this file names, in their order.

Python loads it when its folder is on PYTHONPATH. A case that outlasts the time limit prints every
thread's stack and ends the process.
"""

from __future__ import annotations

import faulthandler
import importlib.machinery
import importlib.util
import json
import os
import sys
import unittest
from collections.abc import Iterator
from typing import Any

_HERE = os.path.dirname(os.path.abspath(__file__))


def _flatten(suite: Any) -> Iterator[Any]:
    if isinstance(suite, unittest.BaseTestSuite):
        for member in suite:
            yield from _flatten(member)
    else:
        yield suite


def _name(test: Any) -> str:
    method = getattr(test, "_testMethodName", "runTest")
    name = f"{type(test).__name__}.{test.id() if method == 'runTest' else method}"
    return name.removeprefix(".")  # A plain function has no class.


def _keep_only(suite: Any, cases: list[str]) -> None:
    """In place, so that JAX's threaded suite stays threaded."""
    alike: dict[str, list[Any]] = {}
    for test in _flatten(suite):
        alike.setdefault(_name(test), []).append(test)
    named = {
        name if number == 1 else f"{name}#{number}": test
        for name, tests in alike.items()
        for number, test in enumerate(tests, 1)
    }
    if missing := [name for name in cases if name not in named]:
        print(f"replay: this test has no case {missing[0]}", file=sys.stderr, flush=True)
        os._exit(2)
    suite._tests = [named[name] for name in cases]


def _install(cases: list[str], timeout: float, startup_timeout: float) -> None:
    run_program, run_suite = unittest.TestProgram.runTests, unittest.TextTestRunner.run
    call_case = unittest.TestCase.__call__
    taken: list[Any] = []

    def allow(seconds: float) -> None:
        faulthandler.dump_traceback_later(seconds, exit=True, file=2)

    def take(suite: Any) -> Any:
        if not taken:
            taken.append(suite)
            # Processes that the cases start run their own tests as they are.
            os.environ["_REPLAY_TAKEN"] = "1"
            suite = suite if isinstance(suite, unittest.TestSuite) else unittest.TestSuite([suite])
            _keep_only(suite, cases)
        return suite

    def runTests(self: Any) -> None:
        self.test = take(self.test)
        try:
            run_program(self)
        finally:
            os.write(2, b"replay: the cases have ended\n")
            allow(startup_timeout)

    def run(self: Any, test: Any) -> Any:
        return run_suite(self, take(test))

    def call(self: Any, *args: Any, **options: Any) -> Any:
        allow(timeout)
        return call_case(self, *args, **options)

    unittest.TestProgram.runTests = runTests  # type: ignore[method-assign]
    unittest.TextTestRunner.run = run  # type: ignore[method-assign]
    unittest.TestCase.__call__ = call  # type: ignore[method-assign]
    faulthandler.enable(2)
    allow(startup_timeout)


def _start() -> None:
    if "_REPLAY_TAKEN" not in os.environ and not hasattr(unittest, "_replaying"):
        vars(unittest)["_replaying"] = True
        with open(os.path.join(_HERE, "cases.json"), encoding="utf-8") as file:
            plan = json.load(file)
        _install(plan["cases"], plan["case_timeout"], plan["startup_timeout"])
    rest = [folder for folder in sys.path if os.path.abspath(folder) != _HERE]
    hidden = importlib.machinery.PathFinder.find_spec("sitecustomize", rest)
    if hidden and hidden.loader:
        hidden.loader.exec_module(importlib.util.module_from_spec(hidden))


_start()
