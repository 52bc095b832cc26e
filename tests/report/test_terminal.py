import subprocess
import sys

from inference.outputs.registry import wording_of
from inference.report.terminal import Printer


def printed(run, wording):
    Printer(wording).finish(run)


def test_piped_results_are_a_plain_rounded_table(stored, rows, capsys, monkeypatch):
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    fit = [
        *rows(of="s", estimate=126.1406, error=16.937, method="mle", via="exact"),
        *rows(of="b", estimate=0.0, error=None, status="boundary", note="It lies on its limit."),
    ]
    printed(stored(("fit", "estimate", {}, fit)), wording_of)
    assert capsys.readouterr().out.splitlines() == [
        "Is there a source?",
        "",
        "fit (estimate, mle, via exact)",
        "  of  unit    estimate  error  status",
        "  s   counts       126     17  ok",
        "  b                  0      —  boundary",
        "  boundary: For b: It lies on its limit.",
    ]


def test_users_text_is_neither_markup_nor_escape_codes(stored, rows, capsys):
    text = "[red]a[/] :smile: \x1b[2J\x9b\r\x07"
    printed(
        stored((text, "estimate", {"data.x": text}, rows(of=text, estimate=1, note=text)), title=text),
        wording_of,
    )
    out = capsys.readouterr().out
    assert out.count("[red]a[/] :smile:") == 5
    assert out.replace("\n", "").isprintable()


def test_a_narrow_terminal_cuts_no_number(stored, rows, capsys, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "40")
    values = {"mean": 11111.25, "sd": 0.25, "median": 22222.25, "q05": 33333.25, "q95": 44444.25}
    printed(stored(("belief", "posterior", {}, rows(of="s", **values))), wording_of)
    out = capsys.readouterr().out
    assert all(str(value) in out for value in values.values())
    assert out.count("counts") == 2


def test_a_long_sweep_is_cut_short_but_its_failures_are_told(stored, rows, capsys):
    points = [("fit", "estimate", {"data.n": n}, rows(of="s", estimate=n, error=1)) for n in range(300)]
    failed = [
        (
            "fit",
            "estimate",
            {"data.n": n},
            rows(of="s", estimate=None, status="failed", note=f"No maximum {n}."),
        )
        for n in range(300, 400)
    ]
    printed(stored(*points, *failed), wording_of)
    out = capsys.readouterr().out
    assert len(out.splitlines()) < 35
    assert "380 more rows" in out
    assert "failed: For s at n = 300: No maximum 300." in out
    assert "97 more such notes" in out


def test_it_loads_no_heavy_library():
    code = (
        "import sys, inference.report.terminal; print({'numpy', 'matplotlib', 'jinja2'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_long_sweep_of_limits_excludes_by_all_of_its_points(stored, rows, capsys):
    """The limit is 30 / m, so it passes 1 at m = 30, far below the rows that are shown."""
    points = [
        ("out", "interval", {"data.m": m}, rows(of="mu", upper=30 / m, level=0.95, method="cls"))
        for m in range(60, 0, -1)
    ]
    printed(stored(*points), wording_of)
    (line,) = (line for line in capsys.readouterr().out.splitlines() if line.startswith("  observed"))
    assert line.split()[1:3] == ["30", "60"]
