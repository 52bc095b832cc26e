"""Imports run one way, and the heavy libraries stay off the paths that people wait on."""

import ast
import subprocess
import sys
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter

import pytest

# Each may import only those on later lines.
LAYERS = [
    "__main__",
    "cli __init__",
    "api examples",
    "answers",
    "pipeline",
    "outputs",
    "frequentist bayes report",
    "toys fit",
    "likelihood",
    "model",
    "study",
    "formula tables",
    "distributions numerics store tabular",
    "packing",
    "verdicts",
    "errors records arrays cache version",
    "copies",
]
RANK = {name: rank for rank, line in enumerate(LAYERS) for name in line.split()}
# These stand aside from the chain: they know nothing of studies or models.
BASE = {name for name in RANK if RANK[name] >= RANK["verdicts"]}
ONLY_IMPORTS = {
    "numerics": BASE,
    "tables": BASE,
    # The report typesets formulas, for which it parses them.
    "report": {*BASE, "formula", "store", "packing", "tabular"},
}
ONLY_IN = {"matplotlib": {"report", "answers"}, "snakemake": {"pipeline"}, "jinja2": {"report"}}


@pytest.fixture(scope="module")
def imports(root):
    """Pairs of a file and what it imports, as tuples of names. Lazy and type-only imports count too."""
    files = {path.relative_to(root).with_suffix("").parts: path for path in root.glob("inference/**/*.py")}
    pairs = set()
    for file, path in files.items():
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert not getattr(node, "level", 0), f"{path} has a relative import"
                for alias in node.names:
                    name = tuple(f"{getattr(node, 'module', '')}.{alias.name}".strip(".").split("."))
                    ours = (name, (*name, "__init__"), name[:-1], (*name[:-1], "__init__"))
                    pairs.add((file, next((each for each in ours if each in files), name)))
    return sorted(pairs)


def test_each_layer_imports_only_those_below_it(imports):
    def allowed(layer, package, other=None, *_):
        if package != "inference":
            return layer in ONLY_IN.get(package, {layer})
        return other == layer or (RANK[other] > RANK[layer] and other in ONLY_IMPORTS.get(layer, RANK))

    assert not [(file, imported) for file, imported in imports if not allowed(file[1], *imported)]


def test_no_two_files_or_folders_import_each_other(imports):
    """At every depth, and through any number of others."""
    graph = defaultdict(set)
    for file, imported in imports:
        if imported[0] == "inference" and imported != file:
            depth = next(i for i, (a, b) in enumerate(zip(file, imported, strict=False), 1) if a != b)
            graph["/".join(file[:depth])].add("/".join(imported[:depth]))
    cycles = []
    while True:
        try:
            TopologicalSorter(graph).prepare()
            break
        except CycleError as error:
            cycles.append(" <- ".join(cycle := error.args[1]))
            graph[cycle[1]].remove(cycle[0])
    assert not cycles, "\n".join(cycles)


def test_figures_are_handed_their_numbers(imports):
    """They may name the records that hold those numbers, but nothing that fits, samples or simulates."""
    records = {
        "bayes.sample",
        "frequentist.sampling.base",
        "frequentist.theory.laws",
        "frequentist.studies.roc",
    }
    engines = (
        "frequentist",
        "bayes",
        "toys",
        "fit",
        "likelihood",
        "model.simulate",
        "outputs.context",
    )
    drawing = [
        (file, ".".join(name[1:])) for file, name in imports if file[-1] in ("figures", "truth_panels")
    ]
    assert drawing
    assert not [(file, name) for file, name in drawing if name.startswith(engines) and name not in records]


def test_specs_checks_and_wording_load_no_jax(root):
    code = """import sys
from inference.outputs import registry, validation
for kind in registry.KINDS:
    for file in ("spec", "checks", "wording"):
        registry.module_of(kind, file)
sys.exit("jax" in sys.modules)"""
    subprocess.run([sys.executable, "-c", code], cwd=root, check=True)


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
