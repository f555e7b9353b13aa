"""Runs the cases of a test file that has no `__main__` block of its own."""

import importlib.util
import os
import sys
import unittest


def main() -> None:
    path = os.path.abspath(sys.argv[1])
    sys.argv[:2] = [path]
    folder, name = os.path.split(path.removesuffix(".py"))
    while os.path.exists(os.path.join(folder, "__init__.py")):
        folder, package = os.path.split(folder)
        name = f"{package}.{name}"
    sys.path.insert(0, folder)
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    sys.modules.get("absl.testing.absltest", unittest).main(module=module)


if __name__ == "__main__":
    main()
