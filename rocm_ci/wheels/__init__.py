"""Builds wheels, checks them, and gives tests the right ones.

- Building: `configure` plans with `tree`, `versioning` and `runpath`; `build` carries the plan
  out, puts the wheels in place with `dist`, and leaves `last_build`.
- Testing: `run_setup` calls `under_test` for Bazel or `installed` for the direct runner. They pick
  wheels with `choice`, lay them out with `staging` or `environment`, and load them with `runtime`.
- Checking: `audit` for wheels, and `doctor` for the machine.
"""
