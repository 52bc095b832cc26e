"""A blind analysis: nothing that is printed or stored depends on the hidden values."""

import json
import re
import shutil

import numpy as np
import pytest
import uproot
import yaml

import inference
from inference import packing
from inference.errors import InvalidStudy
from inference.pipeline.survey import survey

STUDY = """
data:
  n: N
  n_cr: 100
  doubled: 2 * n
  runs: {file: runs.csv}
  listed: {table: {z: [N, N], w: [1, 2]}}
  events: {file: events.csv}
  peak: {histogram: mass, bins: [5, 6, 7]}
  side: {histogram: mass, bins: [0, 5]}
workspace: {file: workspace.json}
parameters: {b: {min: 0}}
model:
  n: poisson(5 * mu + 0.1 * b)
  n_cr: poisson(b)
  y: normal(mu * x, 2)
  z: normal(mu * w, 3)
  peak: poisson([1, 2] * mu + 0.01 * b)
  side: poisson([0.02] * b)
blind: {observed: [n, y, z, peak, SR], truth: {mu: 1}}
outputs:
  fit: {kind: estimate}
"""
SMALL = """
data: {n: 9999, n_cr: 100}
parameters: {mu: , b: {min: 0}}
model: {n: poisson(5 * mu + 0.1 * b), n_cr: poisson(b)}
blind: {observed: n, truth: {mu: 1}}
outputs: {fit: {kind: estimate}}
"""
# Times, the lines of progress that they trigger, and the digests of the files that hold them.
CLOCK = re.compile(
    r"\[\d+:\d\d:\d\d\] .*\n|\d{4}-\d\d-\d\dT[\d:+]+|fit [\d.]+ s|.(fit|\w*seconds).: [\d.e-]+"
    r'|"(record_sha256|report.html|provenance.json)": \[?"\w+"'
)


def write(folder, secret, cell):
    folder.mkdir(exist_ok=True)
    (folder / "study.yaml").write_text(STUDY.replace("N", str(secret)))
    (folder / "runs.csv").write_text(f"x,y\n1,{secret}\n2,{cell}\n")
    (folder / "events.csv").write_text("mass\n" + "5.5\n8\n" * int(secret) + "1\n2\n")
    signal = {
        "name": "signal",
        "data": [3, 4],
        "modifiers": [{"name": "mu", "type": "normfactor", "data": None}],
    }
    top = {"name": "top", "data": [9, 7], "modifiers": [{"name": "e", "type": "shapesys", "data": [1, 2]}]}
    workspace = {
        "channels": [{"name": "SR", "samples": [signal, top]}],
        "observations": [{"name": "SR", "data": [secret, 2 * secret]}],
        "measurements": [{"name": "m", "config": {"poi": "mu", "parameters": []}}],
        "version": "1.0.0",
    }
    (folder / "workspace.json").write_text(json.dumps(workspace))


def without_times(path):
    """Stored results and records end in checksums, which cover their clock times too."""
    parts = [path] if packing.is_whole(path) else packing.parts_of(path) if path.suffix == "" else []
    content = repr([*map(packing.read, parts)]) if parts else path.read_bytes().decode("latin-1")
    return CLOCK.sub("", content)


def test_no_byte_depends_on_the_hidden_values(command, tmp_path):
    seen = []
    for secret, cell in ((17, "3"), (41.5, "")):
        shutil.rmtree(tmp_path / "results", ignore_errors=True)
        write(tmp_path, secret, cell)
        done = [command(verb, "study.yaml") for verb in ("check", "run")]
        files = [path for path in (tmp_path / "results").rglob("*") if path.is_file()]
        stored = {str(path.relative_to(tmp_path)): without_times(path) for path in files}
        seen.append(stored | {"printed": CLOCK.sub("", "".join(one.stdout + one.stderr for one in done))})
    assert seen[0].keys() == seen[1].keys()
    for name in seen[0]:
        assert seen[0][name] == seen[1][name], name
    assert "This analysis is blind" in seen[0]["printed"]
    assert "This analysis is blind" in seen[0]["results/study/report.html"]
    assert "identical" in command("verify", "results/study").stdout


def test_the_hidden_data_are_the_expected_ones_for_every_output():
    study = yaml.safe_load(SMALL)
    study["outputs"] |= {"ahead": {"kind": "estimate", "asimov": {"b": 100}}, "errors": {"kind": "fisher"}}
    analysis = inference.load(study)

    def of_mu(name, quantity, **changes):
        rows = analysis.compute(name, **changes).rows
        return next(row["value"] for row in rows if (row["of"], row["quantity"]) == ("mu", quantity))

    for name, data in (("fit", {}), ("fit", {"n": -1.5}), ("ahead", {})):
        assert of_mu(name, "estimate", data=data) == pytest.approx(1, abs=1e-4)
        assert of_mu(name, "error", data=data) == pytest.approx(0.8, rel=1e-4)
    assert of_mu("errors", "error") == pytest.approx(0.8, rel=1e-4)


def test_the_truth_and_the_other_data_enter_the_keys():
    changes = [{}, {"data.n": 3}, {"blind.truth.mu": 0}, {"data.n_cr": 90}]
    keys = [survey(yaml.safe_load(SMALL), change, False, "").tasks[0].key for change in changes]
    assert keys[0] == keys[1]
    assert len(set(keys)) == 3


REGIONS = "sr: {file: events.csv, only: {r: SR}}, cr: {file: events.csv, only: {r: CR}}"
EVENTS = "t: {file: events.csv}, n: {histogram: t.m, bins: [1, 2, 3]}"


def hiding(data, folder, secret):
    """What a run would store of a study with those data, of which `n` is hidden."""
    (folder / "events.csv").write_text("m,r\n" + "1.5,SR\n" * secret + "0.5,CR\n0.7,CR\n")
    (folder / "bins.csv").write_text(f"n,b\n{secret},9\n3,7\n")
    with uproot.recreate(folder / "h.root") as file:
        for name, counts in (("data", [secret, 3.0, 1]), ("top", [9.0, 7])):
            file[name] = np.array(counts), np.arange(len(counts) + 1.0)
    (path := folder / "study.yaml").write_text(
        f"data: {{{data.replace('SECRET', str(secret))}}}\nparameters: {{mu: }}\n"
        "model: {n: 'poisson([3, 4] * mu + b)'}\nblind: {observed: n, truth: {mu: 1}}\n"
        "outputs: {fit: {kind: estimate}}"
    )
    found = survey(path, {}, False, "")
    return repr([found.source, found.description, found.files, found.digests, found.tasks])


@pytest.mark.parametrize(
    "data",
    [
        "t: {table: {'N [events]': [SECRET, 3]}}, b: 9",
        "t: {table: {'n obs': [SECRET, 3]}, columns: {n: n_obs}}, b: 9",
        "t: {file: bins.csv}, again: {file: ./bins.csv}, n: t.n, b: again.b",
        "h: {histogram: data, file: h.root}, n: 'h[0:2]', b: {histogram: top, file: ./h.root}",
        """t: {file: events.csv, where: 'r == "SR"'}, n: {histogram: m, bins: [1, 2, 3]}, b: 9""",
        f"{EVENTS}, b: sum(t.m < 1)",
        "t: {file: events.csv, only: {r: SR}}, n: {histogram: t.m, bins: [1, 2, 3]}, b: 9",
        "t: {file: events.csv}, n: '[1, 1] * sum(t.m > 1)', b: sum(t.m <= 1)",
        f"{REGIONS}, n: '[1, 1] * len(sr.m)', b: len(cr.m)",
        f"{EVENTS}, all: {{file: events.csv}}, b: {{histogram: all.m, bins: [0, 0.6, 0.9]}}",
        "t: {file: bins.csv}, n: t.n / t.b, b: 2 * t.b",
        "t: {file: bins.csv}, n: '[1, 1] * t.n[0]', b: 't.n[1]'",
        "h: {histogram: data, file: h.root}, n: 'h[0:2]', b: 'h[2]'",
    ],
)
def test_what_is_stored_is_the_same_even_with_no_events(data, tmp_path):
    assert hiding(data, tmp_path, 0) == hiding(data, tmp_path, 17)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (f"{EVENTS}, b: len(t.m)", "`b` depends on the events"),
        (f"{EVENTS}, b: min(t.m)", "`b` depends on"),
        (f"{EVENTS}, again: {{file: ./events.csv, where: m > 1.2}}, b: len(again.m)", "`b` depends on"),
        ("t: {file: events.csv}, n: '[1, 1] * sum(m > 1)', b: len(m)", "`b` depends on"),
        ("t: {file: events.csv}, hit: m > 1, n: '[1, 1] * sum(hit)', b: sum(m > 1.4)", "`b` depends on"),
        (f"{REGIONS}, all: {{file: events.csv}}, n: '[1, 1] * len(sr.m)', b: len(all.m)", "`b` depends on"),
        ("t: {file: bins.csv}, n: t.n + 1, b: sqrt(t.n)", "`b` depends on"),
        (
            "t: {file: bins.csv, columns: {k: b}}, again: {file: bins.csv}, n: t.n, b: again.n",
            "`b` depends on",
        ),
        (
            "t: {file: bins.csv}, n: {histogram: t.b, weights: t.n, bins: [0, 8, 10]}, b: sum(t.n)",
            "`b` depends",
        ),
        ("h: {histogram: data, file: h.root}, n: 'h[0:2]', b: sum(h)", "`b` depends on"),
        ("h: {histogram: data, file: h.root}, n: 'h[0:2]', b: 'h.errors[0]'", "`b` depends on"),
        (
            "h: {histogram: data, file: h.root}, n: {histogram: data, file: ./h.root}, b: sum(h)",
            "`b` depends",
        ),
        (f"{EVENTS}, u: {{file: bins.csv, where: u.b > len(t.m)}}, b: sum(u.b)", "rows follow from"),
        ("t: {file: events.csv}, n: {histogram: m, bins: 2, range: [0, max(m)]}, b: 9", "bins follow from"),
    ],
)
def test_other_uses_of_the_hidden_values_are_refused_whatever_they_are(data, message, tmp_path):
    for secret in (0, 5):
        with pytest.raises(InvalidStudy, match=message):
            hiding(data, tmp_path, secret)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"blind.truth": {}}, "leaves out `mu`"),
        ({"blind.truth": {"nu": 1}}, "not a parameter"),
        ({"blind.observed": "m"}, "neither a channel nor data"),
        ({"data.n": "planned"}, "no values to hide"),
        ({"sweep": {"data.n": [1, 2]}}, "would show what `blind` hides"),
        ({"data.raw": [4, 5], "data.n": "sum(raw)"}, "follows from `raw`"),
        ({"parameters.b.start": "n"}, "planned or blind"),
        ({"data": {"t": {"table": {"n": [1, 2]}, "where": "n > 1"}, "n_cr": 9}}, "chosen by `t.n`"),
    ],
)
def test_what_would_leak_or_cannot_be_completed_is_refused(changes, message):
    with pytest.raises(InvalidStudy, match=message):
        inference.load(yaml.safe_load(SMALL), set=changes)


def test_a_truth_along_a_flat_direction_fails(analyse):
    study = yaml.safe_load(SMALL)
    study["model"]["n_cr"], study["blind"]["truth"] = "poisson(b + mu)", {}
    row = analyse(study, kind="estimate").rows[0]
    assert row.status == "failed"
    assert "do not determine" in row.note


@pytest.mark.parametrize(
    "data",
    [
        "{m: [EVENTS]}",
        "{t: {table: {m: [EVENTS], other: [EVENTS]}}}",
        "{t: {file: events.csv, only: {r: SR}, where: m > 1}}",
    ],
)
def test_not_even_the_number_of_hidden_events_is_stored(data, tmp_path):
    def stored(count):
        (tmp_path / "events.csv").write_text("m,r\n" + "1.5,SR\n" * count + "0.5,CR\n")
        (path := tmp_path / "study.yaml").write_text(
            f"data: {data.replace('EVENTS', ', '.join(['1.5'] * count))}\nparameters: {{s: {{min: 0}}}}\n"
            "model: {m: 'extended(s, uniform(1, 2))'}\nblind: {observed: m, truth: {s: 4.5}}\n"
            "outputs: {fit: {kind: estimate}}"
        )
        found = survey(path, {}, False, "")
        return repr([found.source, found.description, found.files, found.digests, found.tasks])

    assert stored(0) == stored(7)
    rows = inference.load(tmp_path / "study.yaml").compute("fit").rows
    assert [row["value"] for row in rows if row["of"] == "s"] == pytest.approx([4.5, 4.5**0.5], rel=1e-5)


def test_a_hidden_column_may_be_a_term_of_another_line(analyse):
    x, z = np.arange(6.0), [1.2, 0.3, 2, 4, 3, 5]
    study = {
        "data": {"d": {"table": {"x": x.tolist(), "y": [1, 2, 2, 4, 9, 6], "z": z}}},
        "parameters": {"a": None, "b": {"terms": "y"}},
        "model": {"y": "normal(a * x, 1)", "z": "normal(linear(b), 1)"},
        "blind": {"observed": ["y"], "truth": {"a": 2}},
    }
    slope = analyse(study, kind="estimate")("estimate", "b[y]")
    assert slope == pytest.approx(np.polyfit(2 * x, z, 1)[0], rel=1e-5)
