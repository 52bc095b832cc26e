"""The engine's folders import only those that its own docstring lists below them, and no output kind."""

import ast

import inference.frequentist

ORDER = [line.split()[0] for line in inference.frequentist.__doc__.splitlines()[2:] if line]


def test_each_folder_imports_only_those_below_it(root):
    faults = []
    for path in (root / "inference" / "frequentist").glob("*/*.py"):
        above = [f"inference.frequentist.{name}" for name in ORDER[: ORDER.index(path.parent.name)]]
        modules = [
            node.module for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.ImportFrom)
        ]
        barred = (*above, "inference.study", "inference.outputs")
        faults += [(path.name, module) for module in modules if module.startswith(barred)]
    assert len(ORDER) == 8 and not faults
