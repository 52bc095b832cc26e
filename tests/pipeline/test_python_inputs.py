"""All that a study's `python` file imports and reads is part of its results' keys."""

import json
import os
import sys
from importlib import metadata

import h5py
import pytest

import inference
from inference.pipeline import RunStopped

HERE = "from pathlib import Path\nHERE = Path(__file__).parent\n"
# The code of `own.py`, whose `offset()` ends up as the number in the file named beside it.
WAYS = {
    "module": ("from helper import N\ndef offset(): return N", "helper.py"),
    "late import": ("def offset():\n import helper\n return helper.N", "helper.py"),
    "by name": ("import importlib\ndef offset(): return importlib.import_module('helper').N", "helper.py"),
    "package": ("import pack\ndef offset(): return pack.N", "pack/inner/deep.py"),
    "namespace": ("import loose.part\ndef offset(): return loose.part.N", "loose/part.py"),
    "own path": (
        "import sys\nsys.path.append(str(HERE / 'lib'))\nimport far\ndef offset(): return far.N",
        "lib/far.py",
    ),
    "read on import": ("N = float((HERE / 'n.txt').read_text())\ndef offset(): return N", "n.txt"),
    "read on call": ("import numpy\ndef offset(): return numpy.loadtxt(HERE / 'n.txt')", "n.txt"),
    "working folder": ("def offset():\n with open('code/n.txt') as f: return float(f.read())", "n.txt"),
    "thread": (
        "from concurrent.futures import ThreadPoolExecutor\n"
        "def read(): return float((HERE / 'n.txt').read_text())\n"
        "def offset(): return ThreadPoolExecutor(1).submit(read).result()",
        "n.txt",
    ),
    "hdf5": ("import h5py\ndef offset():\n with h5py.File(HERE / 'n.h5') as f: return f['n'][()]", "n.h5"),
}


def put(path, number):
    """With the same size and date each time, which is all that Python's bytecode goes by."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file.create_dataset("n", data=float(number), track_times=False)
    else:
        path.write_text(f"N = {number}\n" if path.suffix == ".py" else str(number))
    os.utime(path, (1e9, 1e9))


@pytest.fixture
def code(bench, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (folder := bench.folder / "code" / "pack" / "inner").mkdir(parents=True)
    (folder / "__init__.py").write_text("")
    (folder.parent / "__init__.py").write_text("from .inner.deep import N\n")
    bench.write(python="code/own.py", model={"x": "normal(moved(mu), sigma)"})

    def write(text):
        (bench.folder / "code/own.py").write_text(f"{HERE}{text}\ndef moved(x): return x + offset()\n")
        return bench.folder / "code"

    return write


def estimate(bench):
    return float(bench.rows(quantity="estimate")[0]["value"])


@pytest.mark.parametrize("way", WAYS)
def test_a_change_is_computed_once_and_can_be_undone(bench, code, way):
    path = code(WAYS[way][0]) / WAYS[way][1]
    for number, computed in ((1, ["fit"]), (2, ["fit"]), (1, [])):
        put(path, number)
        assert bench.run_here(trust=True) == computed
        assert estimate(bench) == pytest.approx(4 / 3 - number)
        (path.parent / "unread.txt").write_text(str(computed))
        assert bench.planner(trust=True).up_to_date
    assert (
        f"code/{WAYS[way][1]}" in json.loads((bench.results / "provenance.json").read_text())["python_reads"]
    )


def test_a_new_file_in_a_folder_that_it_lists_is_a_change(bench, code):
    folder = code("def offset(): return len(list((HERE / 'runs').glob('*.txt')))")
    for number in (1, 2):
        put(folder / "runs" / f"{number}.txt", 0)
        bench.run_here(trust=True)
        assert estimate(bench) == pytest.approx(4 / 3 - number)


def test_a_file_that_it_writes_is_no_input(bench, code):
    code("def offset():\n with (HERE / 'calls.log').open('a') as log: log.write('.')\n return 0")
    bench.run_here(trust=True)
    assert bench.planner(trust=True).up_to_date


def test_a_file_changed_during_the_run_stores_nothing(bench, code):
    put(path := code(WAYS["read on call"][0]) / "n.txt", 1)
    planner = bench.planner(trust=True)
    put(path, 2)
    with pytest.raises(RunStopped, match="changed during the run"):
        bench.run_here(planner)
    assert not any((bench.results / ".store" / "tasks").iterdir())


def test_a_read_that_the_check_did_not_see_makes_no_lasting_result(bench, code, monkeypatch):
    folder = code("import os\ndef offset(): return float((HERE / os.environ['WHICH']).read_text())")
    put(folder / "planned.txt", 1)
    put(folder / "other.txt", 2)
    monkeypatch.setenv("WHICH", "planned.txt")
    planner = bench.planner(trust=True)
    with monkeypatch.context() as patch:
        patch.setenv("WHICH", "other.txt")
        bench.run_here(planner)
    assert bench.run_here(trust=True) == ["fit"]
    assert estimate(bench) == pytest.approx(4 / 3 - 1)


def test_two_studies_keep_their_own_modules_and_shadow_no_library(bench):
    studies = []
    for number in (1, 2):
        put(bench.folder / str(number) / "helper.py", number)
        (bench.folder / str(number) / "wave.py").write_text("raise SystemExit")
        own = bench.folder / str(number) / "own.py"
        own.write_text("import wave\ndef moved(x):\n import helper\n return x + helper.N\n")
        study = bench.study | {"python": own, "model": {"x": "normal(moved(mu), sigma)"}}
        studies.append(inference.load(study, trust=True))
    assert [study.compute("fit").rows[0]["value"] for study in studies] == pytest.approx([1 / 3, -2 / 3])
    assert "helper" not in sys.modules


def test_a_new_version_of_an_installed_package_is_a_change(bench, code, monkeypatch):
    code("import yaml\ndef offset(): return 0")
    monkeypatch.setattr(metadata, "packages_distributions", lambda: {"yaml": ["PyYAML"]})
    bench.run_here(trust=True)
    version = metadata.version
    monkeypatch.setattr(metadata, "version", lambda name: "99" if name == "PyYAML" else version(name))
    assert "changed: files that the Python code reads" in bench.planner(trust=True).explain()[0]
