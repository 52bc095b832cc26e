"""Results folders made by hand, so that the report is tested without any method."""

import numpy as np
import pytest

from inference.records import Figure, Layer, Panel, Result, Row
from inference.store import Results, Run, Task, record_of, result_path

STUDY = {
    "title": "Is there a source?",
    "description": "Counts on and off the source.",
    "data": {"n_on": {"shape": [], "values": [281.0], "planned": False}},
    "parameters": {"s": {"min": 0.0, "unit": "counts", "label": "signal"}, "b": {}},
    "define": {"total": "s + b"},
    "model": {"n_on": "poisson(s + b)", "n_off": "poisson(b / alpha)"},
    "priors": {"s": "uniform(0, 500)", "b": "flat"},
    "hypotheses": {"quiet": {"fix": {"s": 0.0}}},
    "outputs": {},
    "tables": [],
}


@pytest.fixture
def stored(tmp_path):
    """Makes a run from (output, kind, point, rows or result) and changes to the study above."""

    def store(*entries, **changes):
        folder, tasks = tmp_path / "results", []
        result_path(folder, "any").parent.mkdir(parents=True, exist_ok=True)
        for number, (output, kind, point, found) in enumerate(entries):
            result = found if isinstance(found, Result) else Result(found)
            tasks.append(Task(output, kind, point, str(number)))
            Results(folder).write({str(number): record_of(result, result.figures(), {})})
        return Run(folder, {"seed": 1, "versions": {"inference": "0.1.0"}}, tasks, STUDY | changes)

    return store


@pytest.fixture
def rows():
    """Makes rows from quantities given as keywords. A pair is a value and its Monte Carlo error."""

    def make(**keys):
        shared = {key: keys.pop(key) for key in Row.__dataclass_fields__ if key in keys}
        pairs = {name: value if isinstance(value, tuple) else (value, None) for name, value in keys.items()}
        return [Row(name, value, mc_error=error, **shared) for name, (value, error) in pairs.items()]

    return make


@pytest.fixture
def every_mark():
    x = np.linspace(0, 10, 41)
    bell = np.exp(-((x - 5) ** 2) / 4)
    fit = [
        Layer("band", x, low=bell - 0.1, high=bell + 0.1, label="68% band", colour=0),
        Layer("line", x, bell, label="fit", colour=0),
        Layer("dashed", x, bell / 2, label="background"),
        Layer("points", x[::4], bell[::4], bell[::4] - 0.2, bell[::4] + 0.2, label="data", colour=-1),
    ]
    tail = [
        Layer("steps", np.arange(9), 10.0 ** -np.arange(8), label="toys"),
        Layer("vline", [6], label="observed"),
        Layer("hline", y=[1e-3], label="alpha"),
        Layer("span", [6, np.inf], label="tail"),
    ]
    panels = [
        Panel(fit, "mass (GeV)", "events"),
        Panel(tail, "statistic", "share of toys", log_y=True),
        Panel([Layer("bars", ["quiet", "one source", "two sources"], [0.1, 0.6, 0.3])], "", "probability"),
        Panel([Layer("image", x, x[:20], z=np.outer(bell[:20], bell), label="power")], "s", "b", "A map"),
    ]
    return Figure("marks", "Every mark.", panels, columns=2)
