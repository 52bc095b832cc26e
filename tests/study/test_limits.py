"""Input past a limit is refused before it takes memory or time: a child process has little of either."""

import gc
import json
import os
import subprocess
import sys
import weakref

import h5py
import numpy as np
import pytest

from inference.formula.parser import parse
from inference.formula.scope import Scope
from inference.formula.sizes import Sizes
from inference.model.layout import Layout
from inference.outputs.load import load_study, open_points
from inference.outputs.validation import check_study
from inference.study.data import files
from inference.tables import table

STUDY = "parameters: {mu: }\nmodel:\n  y: normal(mu, 1)\noutputs: {fit: {kind: estimate}}\n"
VALID = STUDY + "data: {y: 1}\n"
GRID = "{from: 1, to: 2, steps: 1000}"


def twenty(value):
    return "".join(f"  a{i}: {value}\n" for i in range(20))


INPUTS = {
    "5 MB": VALID + "#" * 5_000_000,
    "nested": "a: " + "[" * 1_000_000,
    "levels deep": "a0: &a0 1\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}]\n" for i in range(100)),
    "aliases expand": "a0: &a0 [1, 1]\n"
    + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(20)),
    "20,000 keys": "".join(f"k{i}: 1\n" for i in range(100_000)),
    "characters": STUDY + "data: {y: " + "1+" * 100_000 + "1}",
    "definitions inside": VALID
    + "define:\n  d0: mu\n"
    + "".join(f"  d{i + 1}: d{i} + d{i}\n" for i in range(3000)),
    "1,000,000,000 points": VALID + f"sweep: {{data.y: {GRID}, seed: {GRID}, parameters.mu.max: {GRID}}}",
    "steps": VALID + "sweep: {data.y: {from: 1, to: 2, steps: 1e12}}",
    "1e+12 values": STUDY + "data: {y: arange(1e12)}",
    "1e+10 values": STUDY + "data: {x: arange(1e5), y: 'x[:, None] * x'}",
    "`bins`": STUDY + "data: {y: {histogram: 1, bins: 1e12, range: [0, 2]}}",
    "planned": STUDY + "data: {y: {planned: 1e12}}",
    "size": VALID.replace("mu: }", "mu: {size: 1e12}}"),
    "Derived data hold": STUDY + "data:\n  y: 1\n" + twenty("arange(4.9e7) + 1"),
    "`data.a4`": STUDY
    + "data:\n  t: {table: {y: [1, 7000]}, where: y > 1}\n"
    + twenty("diag(arange(max(y)))"),
    "`define.a5`": VALID + "define:\n" + twenty("arange(4.9e7) + 1"),
    "`define.a3`": STUDY + "data: {y: 1, x: arange(7000)}\ndefine:\n" + twenty("mu * outer(x, x) + 1"),
    "`model.y`": VALID.replace("(mu,", "(" + "sum(mu * arange(4.9e7)) + " * 20 + "1,"),
    "at once": STUDY + "data: {y: " + "arange(4.9e7) + (" * 20 + "1" + ")" * 20 + "}",
    "`data.a6`": STUDY + "data:\n  y: 1\n" + twenty("{planned: 4.9e7}"),
    "`data.y`: Formulas": STUDY + f"""data: {{y: 'where(arange(4e7), "{"a" * 100}", "b") == "b"'}}""",
    "1e+09 values": STUDY + "data: {x: arange(1000), y: 'outer(x, x)[0 * arange(1e6)]'}",
    "At data.y = 49": STUDY + "sweep: {data.y: [9e6, 4.9e7]}\ndata:\n  y: 1\n" + twenty("arange(y) + 1"),
    "At data.y = 48": STUDY
    + "sweep: {data.y: [1, 9e6, 4.8e7, 2]}\ndata:\n  y: 1\n"
    + twenty("arange(y) + 1"),
    "`define.a4`": STUDY.replace("mu: }", "mu: {index: g}}")
    + "data: {y: 1, g: arange(7000)}\ndefine:\n"
    + twenty("outer(mu, mu) + outer(mu, mu)"),
    "elements in all": VALID.replace("{mu: }", "\n  mu:\n" + twenty("{size: 900000}")),
    "labels of up to": STUDY + "data: {y: 1, g: [" + "a b, " * 2000 + "b" * 1_000_000 + "]}",
}
CHILD = """
import json, resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
from inference.errors import InvalidStudy
from inference.outputs.load import load_points
for path in sys.argv[1:]:
    try:
        load_points(path)
        print(json.dumps("accepted"))
    except InvalidStudy as error:
        print(json.dumps(str(error)))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on memory")
def test_refusals_under_a_cap_on_memory(write):
    paths = [write(text, f"{number}.yaml") for number, text in enumerate(INPUTS.values())]
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
    lines = subprocess.check_output(
        [sys.executable, "-c", CHILD, *paths], text=True, env=environment
    ).splitlines()
    for says, line in zip(INPUTS, lines, strict=True):
        assert says in json.loads(line)


def test_files_in_use_count_together(base, tmp_path, refusal):
    path = str(tmp_path / "unwritten.h5")
    with h5py.File(path, "w") as file:
        for i in range(6):
            file.create_dataset(f"columns/a{i}", (49 * 10**6,), "f8", chunks=True)
            file.create_dataset(f"m{i}/m", (7000, 7000), "f8", chunks=True)
    base["model"]["y"] = "normal(mu + " + " + ".join(f"sum(a{i})" for i in range(6)) + ", sigma)"
    matrices = {f"a{i}": {"matrix": path, "group": f"m{i}"} for i in range(6)}
    for data in ({"t": {"file": path, "group": "columns"}}, matrices):
        (problem,) = refusal(base | {"data": base["data"] | data}).problems
        assert "250,000,000 values" in problem.cause


@pytest.mark.parametrize(
    "formula",
    [
        *(
            "arange(2, len(x) * n, 3)",
            "linspace(0, 1, max(x) + n)",
            "arange(x[2])",
            "[x, x]",
            "M @ x",
            "x[:3] @ M",
        ),
        *("diag(x)", "diag(M)", "outer(x, x[1:])", "x[:, None] * x", "M[1]", "M[:, i]", "M[i, i]", "M[i]"),
        *("x[::n]", "cumsum(M)", "interp(M, x, x)", "min(x, 1)", "min(x) + sd(M)", "cdf(normal(x, 1), M)"),
    ],
)
def test_a_foreseen_shape_is_that_of_the_value(formula):
    values = {"x": np.arange(5.0), "M": np.ones((3, 5)), "i": np.array([0.0, 1, 1, 2]), "n": np.array(2.0)}
    assert Sizes(values).of(parse(formula)).shape == np.shape(Scope(np, values).evaluate(parse(formula)))


def test_a_long_chain_of_extends(write, refusal):
    for number in range(30):
        path = write(f"extends: {number - 1}.yaml", f"{number}.yaml")
    assert "20 files deep" in str(refusal(path))


def test_a_dict_that_holds_itself(base, refusal):
    base["data"]["again"] = base
    assert "nested" in str(refusal(base))


def test_a_sweep_lets_go_of_large_columns_and_matrices(base, tmp_path, monkeypatch):
    monkeypatch.setattr(table, "KEPT_VALUES", 15)
    monkeypatch.setattr(files, "FEW_FILES_BYTES", 1000)
    np.savez(tmp_path / "t.npz", **{f"a{i}": np.full(10, i) for i in range(5)})
    np.savez(tmp_path / "m.npz", **{f"a{i}": np.full((10, 10), i) for i in range(5)})
    base["data"]["t"] = {"file": str(tmp_path / "t.npz"), "columns": {"v": "a0"}}
    base["data"]["m"] = {"matrix": str(tmp_path / "m.npz"), "group": "a0"}
    base["model"]["y"] = "normal(mu + sum(m @ v), sigma)"
    for path, name in (("data.t.columns.v", "t.v"), ("data.m.group", "m")):
        points, earlier = open_points(base | {"sweep": {path: [f"a{i}" for i in range(5)]}}), []
        for i, (_, study, _) in enumerate(points):
            assert study.data.values[name].mean() == i
            earlier.append(weakref.ref(study.data.values[name]))
        gc.collect()
        assert [reference() is None for reference in earlier[:3]] == [True] * 3


@pytest.mark.parametrize("kind", ["estimate", "posterior"])
def test_too_many_parameters_are_refused_before_each_is_named(base, monkeypatch, kind):
    monkeypatch.delattr(Layout, "element_names")
    base |= {"parameters": {"mu": {"size": 900_000}}, "model": {"y": "normal(sum(mu), sigma)"}}
    base |= {"priors": {"mu": "normal(0, 1)"}, "outputs": {"answer": {"kind": kind}}}
    (problem,) = check_study(load_study(base))
    assert "over the limit" in problem.cause
