from inference.errors import Problem
from inference.outputs.load import load_points, open_points
from inference.study.build import find_all
from inference.tables import read

CATALOGUE = {"source": ["Vela", "007", "Vela", "a/b {c}"], "y": [1, 2, 3, 4]}


def test_a_product_with_an_output_of_its_own(base):
    base["sweep"] = {"seed": [1, 2], "data.sigma": {"from": 1, "to": 2, "steps": 3}}
    base["outputs"]["scan"] = {
        "kind": "interval",
        "sweep": {"outputs.scan.level": ["90%"], "data.sigma": [5]},
    }
    points = load_points(base)
    assert list(points.of("fit")) == [{"seed": s, "data.sigma": x} for s in (1, 2) for x in (1, 1.5, 2)]
    assert list(points.of("scan")) == [
        {"seed": s, "outputs.scan.level": "90%", "data.sigma": 5} for s in (1, 2)
    ]
    assert [outputs for _, _, outputs in points] == [("fit",)] * 6 + [("scan",)] * 2
    study = points.study(points.of("scan")[-1])
    assert (study.seed, study.data.values["sigma"], study.outputs["scan"].level) == (2, 5, [0.9])


def test_a_value_is_the_same_point_however_it_is_written(base):
    grids = ([0.3, 2.0], {"from": 0.3, "to": 2, "steps": 18}, "[3, 20] / 10")
    for grid in grids:
        points = open_points({**base, "sweep": {"data.sigma": grid}}).of("fit")
        assert [repr(points[i]["data.sigma"]) for i in (0, -1)] == ["0.3", "2"]


def test_what_depends_on_a_swept_value_follows_it(base):
    base["data"] |= {"runs": {"table": {"x": [1, 2, 3]}, "where": "x > cut"}, "y": "2 * x"}
    base["parameters"]["mu"] = {"size": "len(y)"}
    base["sweep"] = {"data.cut": [0, 2], "priors.mu": ["flat", "normal(0, 1)"]}
    found = [
        (s.data.values["y"].tolist(), s.parameters["mu"].size, s.priors["mu"])
        for _, s, _ in load_points(base)
    ]
    assert found == [(y, len(y), prior) for y in ([2, 4, 6], [6]) for prior in ("flat", "normal(0, 1)")]


def test_a_table_of_points(base, write):
    write("y\n8\n", "points/a.csv")
    text = (
        "data.sigma;priors.mu;seed;data.runs.file\n0,5;flat;9007199254740993;a.csv\n2;normal(0, 1);2;a.csv\n"
    )
    base |= {
        "data": {"runs": {"file": "none.csv"}},
        "sweep": {"table": str(write(text, "points/points.csv"))},
    }
    found = [
        (s.data.values["sigma"], s.priors["mu"], s.seed, *s.data.values["runs.y"])
        for _, s, _ in load_points(base)
    ]
    assert found == [(0.5, "flat", 9007199254740993, 8), (2, "normal(0, 1)", 2, 8)]


def test_each_group_with_a_matrix(base, write):
    cov = {"matrix": str(write("1 0 5 0\n0 2 0 0\n5 0 3 0\n0 0 0 4\n", "cov.txt")), "rows": "stars"}
    base["data"] = {"stars": {"table": CATALOGUE}, "cov": cov}
    base["sweep"] = {"each": "stars.source", "data.sigma": [1]}
    found = {
        point["stars.source"]: (s.data.values["stars.y"].tolist(), s.data.values["cov"].tolist())
        for point, s, _ in load_points(base)
    }
    assert found == {"Vela": ([1, 3], [[1, 5], [5, 3]]), "007": ([2], [[2]]), "a/b {c}": ([4], [[4]])}


def test_each_loses_no_row_in_silence(base, refusal):
    base["data"] = {"stars": {"table": {"source": ["a", None], "y": [1, 2]}}, "sigma": 1}
    assert "`source` is missing" in str(refusal({**base, "sweep": {"each": "source"}}))


def test_a_file_is_read_once_for_all_points(base, write, monkeypatch):
    calls, original = [], read.read_table
    monkeypatch.setattr(read, "read_table", lambda path, **keys: calls.append(path) or original(path, **keys))
    base["data"] = {"runs": {"file": str(write("g,y\na,1\nb,2\n", "runs.csv"))}}
    base["sweep"] = {"each": "runs.g", "data.sigma": [1, 2, 3]}
    assert len(list(load_points(base))) == 6 and len(calls) == 1


def test_one_point_is_built_without_the_others(base):
    base["sweep"] = {"parameters.mu.start": [99, 1], "seed": {"from": 1, "to": 50_000, "steps": 50_000}}
    points = open_points(base)
    assert points.study(points.of("fit")[99_999]).seed == 50_000


def test_a_problem_is_told_once_with_its_point_if_it_has_one(base, refusal):
    def check(point, study, outputs):
        return [Problem("Always.", "-"), *([Problem("Wide.", "-")] if study.data.values["sigma"] > 1 else [])]

    error = refusal({**base, "sweep": {"data.sigma": [1, 2, 3]}}, check=check)
    assert [problem.cause for problem in error.problems] == ["Always.", "At data.sigma = 2: Wide."]


def test_points_that_differ_in_numbers_share_their_parsing_and_are_each_checked():
    study = {
        "data": {"y": [1, 2]},
        "parameters": {"mu": {"min": 0}},
        "model": {"y": "normal(mu, 1)"},
        "outputs": {"seen": {"kind": "test", "h0": {"mu": 1}}},
        "sweep": {"outputs.seen.h0.mu": [1, 2, "y[0]", "nothing", -1]},
    }
    points = open_points(study, {}, False)
    parsed = [find_all(points.source_at(point), points.kinds)[1] for point in points.shared]
    assert parsed[0] is parsed[1] and "y" in parsed[2].named and "nothing" in parsed[3].named
    assert [bool(points.problems_at(point)) for point in points.shared] == [False, False, False, True, True]
