"""Imports run one way, and the heavy libraries stay off the paths that people wait on."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter

import pytest

# Each may import those after it.
CHAIN = [
    "cli",
    "examples",
    "api",
    "answers",
    "pipeline",
    "outputs",
    "frequentist",
    "bayes",
    "methods",
    "toys",
    "model",
    "study",
    "formula",
    "distributions",
]
BASE = {"errors", "records", "verdicts", "arrays", "cache"}
STORED = {"store", "packing", "tabular"}
ALLOWED = {name: {*CHAIN[position:], *BASE} for position, name in enumerate(CHAIN)}
for name in CHAIN[: CHAIN.index("frequentist")]:
    ALLOWED[name] |= {*STORED, "report", "__version__"}
# A study sets JAX up before it imports a `python` file.
for name in ("outputs", "bayes", "methods", "frequentist", "toys", "model", "study"):
    ALLOWED[name].add("numerics")
# The fits are still among the methods.
ALLOWED["toys"] |= {"methods"}
ALLOWED |= {"numerics": {"numerics", *BASE}, "report": {"report", *STORED, *BASE}}
ALLOWED |= dict.fromkeys(STORED, STORED | BASE) | dict.fromkeys(BASE, BASE)
ALLOWED["tables"] = {"tables", *BASE}
ALLOWED["study"].add("tables")
# The report typesets formulas, for which it parses them.
ALLOWED["report"].add("formula")
ONLY_IN = {"matplotlib": {"report", "answers"}, "snakemake": {"pipeline"}, "jinja2": {"report"}}


def imports(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def test_each_layer_imports_only_those_below_it(root):
    faults = []
    for path in (root / "inference").rglob("*.py"):
        layer = path.relative_to(root / "inference").parts[0].removesuffix(".py")
        for package, *rest in () if layer.startswith("__") else imports(path):
            ours = package == "inference" and rest
            if (ours and rest[0] not in ALLOWED[layer]) or layer not in ONLY_IN.get(package, {layer}):
                faults.append(f"{path.relative_to(root)} imports {'.'.join([package, *rest])}")
    assert not faults


@pytest.mark.parametrize("layer", ["tables", "study"])
def test_no_files_import_each_other(root, layer):
    """Lazy and type-only imports count too."""
    graph = {
        path.relative_to(root).with_suffix("").parts: {
            tuple(module) for name in imports(path) for module in (name, name[:-1])
        }
        for path in (root / "inference" / layer).rglob("*.py")
    }
    assert graph.keys() <= set(TopologicalSorter(graph).static_order())


@pytest.mark.parametrize(
    ("arguments", "absent"),
    [
        (["--help"], {"numpy", "pydantic", "rich", "yaml"}),
        (["run", "--dry-run", "config/challenger.yaml"], {"scipy.stats", "scipy.optimize", "pandas"}),
    ],
)
def test_heavy_libraries_stay_unloaded(root, tmp_path, arguments, absent):
    results = ["--results", tmp_path] if "run" in arguments else []
    line = [sys.executable, "-X", "importtime", "-m", "inference", *arguments, *results]
    done = subprocess.run(line, cwd=root, capture_output=True, text=True, check=True)
    loaded = {entry.rpartition("|")[2].strip() for entry in done.stderr.splitlines()}
    assert "click" in loaded
    assert not loaded & {"jax", "matplotlib", "snakemake", *absent}
