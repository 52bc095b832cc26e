import json
import math
import os
import re
import shutil
import string
import subprocess
from html import unescape
from xml.etree import ElementTree

import pytest

from inference.outputs.registry import wording_of
from inference.records import Result
from inference.report.exports import tex_text
from inference.report.mathml import equation
from inference.report.outputs import gather
from inference.report.page import write_report
from inference.report.tables import tabulate

AWKWARD = "<b id=x>R&D</b> {{ 7*7 }} 5% $a_b$ | \\input{x} #1"


def page_of(run):
    write_report(run, run.folder, wording_of)
    return (run.folder / "report.html").read_text(encoding="utf-8")


@pytest.fixture
def run(stored, rows, every_mark):
    fit = Result(rows(of="s", estimate=126.14, error=16.94), "We maximised it.", figures=lambda: [every_mark])
    test = rows(p=(2.1e-5, 1e-6), p_asymptotic=3e-6, z=4.1, reject=1, status="imprecise", note="Few toys.")
    wide = rows(of="s", mean=(127.1, 2), sd=(17, 1), median=(126, 2), q05=(99, 3), q95=(155, 3))
    file = {
        "name": "runs",
        "path": "/home/ada/runs.csv",
        "how": "text",
        "rows": 9,
        "kept": 7,
        "dropped": {"missing x": 2},
    }
    entries = ("fit", "estimate", {}, fit), ("find", "test", {}, test), ("belief", "posterior", {}, wide)
    return stored(*entries, tables=[file], define={"long": " + ".join(["exp(-s / b)"] * 12)})


def test_the_page_opens_with_the_answers_and_what_needs_attention(run):
    page = page_of(run)
    order = ["126 ± 17 counts", "Few toys.", "would have misled", "2 of 9 rows", "<math", "2 (missing x)"]
    order += ['id="priors"', "We maximised it.", "data:image/png", "inference 0.1.0"]
    places = [page.index(text) for text in order]
    assert places == sorted(places)
    assert "/home/ada" not in page
    assert all((run.folder / link).is_file() for link in re.findall(r'href="([^#"]+)"', page))


def test_results_are_also_in_latex_and_markdown(run):
    page_of(run)
    tex, markdown = (
        (run.folder / name).read_text(encoding="utf-8") for name in ("results.tex", "results.md")
    )
    assert r"s & counts & $126$ & $17$ \\" in tex
    assert r"$2.1\times10^{-5}\;(\pm 1\times10^{-6})$" in tex
    assert "| s | counts | 126 | 17 |" in markdown
    assert "Few toys." in tex and "Few toys." in markdown


def test_users_text_stays_text_everywhere(stored, rows):
    found = Result(rows(of=AWKWARD, estimate=1, error=1, note=AWKWARD, under=AWKWARD), AWKWARD)
    run = stored(
        *((f"../{AWKWARD}", "estimate", {AWKWARD: value}, found) for value in (AWKWARD, "other")),
        title=AWKWARD,
        description=AWKWARD,
        parameters={"s": {"label": AWKWARD, "unit": AWKWARD}},
        define={"chosen": f"arm == '{AWKWARD}'"},
        hypotheses={AWKWARD: {}},
        data={"arm": {"shape": [1], "values": [AWKWARD]}},
    )
    page = page_of(run)
    typeset = re.sub(r'<img class="math" alt="([^"]*)"[^>]*>', r"\1", page)
    assert "<b id" not in page and unescape(typeset).count(AWKWARD) > 12
    assert [path.name for path in run.folder.parent.iterdir()] == ["results"]
    tex = [line for line in (run.folder / "results.tex").read_text().splitlines() if not line.startswith("%")]
    assert r"\input" not in "".join(tex) and tex_text(AWKWARD) in "".join(tex)
    assert not re.search(r"(?<!\\)[<$]", (run.folder / "results.md").read_text())


def test_a_wide_table_is_cut_into_parts_for_a_phone(stored, rows):
    ends = dict.fromkeys(
        ("upper", "expected_m2", "expected_m1", "expected", "expected_p1", "expected_p2"), 1234.5
    )
    run = stored(*(("limit", "interval", {"data.m": m}, rows(of="s", level=0.95, **ends)) for m in (1, 2)))
    (table,) = tabulate(gather(run, wording_of)[0], 10)
    first, *others = table.narrow_parts()
    assert others and all(part[0].heading == "m" for part in others)
    assert [*first, *(column for part in others for column in part[1:])] == table.columns


def test_the_latex_compiles(stored, rows):
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not installed")
    text = string.punctuation + " é µ ± ° χ Ω ² ≤ \N{MINUS SIGN} \x00"
    found = [
        *rows(of=text, lower=-math.inf, upper=(2e-9, 1e-10), level=0.9, note=text),
        *rows(of=f"[{text}", lower=None, upper=None, level=0.9, status="not_converged"),
    ]
    run = stored((text, "interval", {}, found), title=f"{text}\n{text}")
    page_of(run)
    paper = r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{results}\end{document}"
    (run.folder / "paper.tex").write_text(paper)
    command = ["pdflatex", "-halt-on-error", "-draftmode", "paper"]
    done = subprocess.run(command, cwd=run.folder, capture_output=True, stdin=subprocess.DEVNULL, timeout=120)
    assert done.returncode == 0, done.stdout.decode(errors="replace")


def test_latex_gets_commands_for_special_and_greek_characters():
    assert tex_text("[5% of λ_Ω] & ~") == r"{[}5\% of $\lambda$\_$\Omega$] \& \textasciitilde{}"


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("a - (b - c)", "a-(b-c)"),
        ("(a - b) - c", "a-b-c"),
        ("normal(a - (b - c) + d, (e + f) * g)", "normal(a-(b-c)+d,(e+f)⋅g)"),
        ("(a + b) * c", "(a+b)⋅c"),
        ("(a + b) / (c * d)", "mfrac{a+b|c⋅d}"),
        ("(a / b)^2", "msup{(mfrac{a|b})|2}"),
        ("-2^2", "-msup{2|2}"),
        ("(-2)^2", "msup{(-2)|2}"),
        ("(a^b)^c", "msup{(msup{a|b})|c}"),
        ("-(a + b) * -c", "-(a+b)⋅(-c)"),
        ("(a < b) * c", "(a<b)⋅c"),
        ("not (a or b)", "not(aorb)"),
        ("sqrt(theta_1) + x[:, None]", "msqrt{msub{θ|1}}+msub{x|:,None}"),
        ("exponential(rate=lambda)", "exponential(rate=λ)"),
        ("integral(1 + t, t, 0, z)", "msubsup{∫|0|z}(1+t)dt"),
    ],
)
@pytest.mark.parametrize("one_line", [0, 100])
def test_mathematics_means_what_the_formula_means(formula, expected, one_line, monkeypatch):
    monkeypatch.setattr("inference.report.mathml.ONE_LINE", one_line)

    def flat(element):
        parts = list(map(flat, element))
        if element.tag in ("mfrac", "msup", "msub", "msubsup", "msqrt"):
            return f"{element.tag}{{{'|'.join(parts)}}}"
        return (element.text or "") + "".join(parts)

    typeset = flat(ElementTree.fromstring(f"<p>{equation('y', '=', formula)}</p>"))
    assert typeset.replace("\N{MINUS SIGN}", "-") == f"y={expected}"


def test_five_hundred_parameters_keep_the_page_small(stored, rows):
    found = [row for i in range(500) for row in rows(of=f"s[{i}]", estimate=i, error=1, note=f"Note {i}.")]
    found += [row for i in range(500) for row in rows(of=f"s[0],s[{i}]", correlation=i / 1000)]
    page = page_of(stored(("fit", "estimate", {}, found)))
    assert len(page) < 80_000
    assert "480 more rows" in page and "s[0],s[499]" in page


def test_a_long_sweep_lists_its_failures_and_stays_small(stored, rows):
    failed = rows(of="s", estimate=None, status="failed", note="No maximum.")
    points = [
        ("fit", "estimate", {"data.n": n}, rows(of="s", estimate=n, error=1) if n % 10 else failed)
        for n in range(2000)
    ]
    page = page_of(stored(*points))
    assert len(page) < 200_000
    assert "200 of them gave no trustworthy answer" in page and "n = 490: No maximum." in page
    assert "runs from 1.0 counts (n = 1) to 1999.0 counts (n = 1999)" in page


PROBE = """<!doctype html>
<iframe src="report.html" width="360" height="640" style="border: 0"></iframe><pre></pre>
<script>onload = () => {
  const page = frames[0].document, top = selector => page.querySelector(selector).getBoundingClientRect().top;
  document.querySelector("pre").textContent = JSON.stringify({
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    images: [...page.images].map(image => image.naturalWidth),
    fractionStacked: top("mfrac > :last-child") > top("mfrac > :first-child") + 5,
    fetched: frames[0].performance.getEntriesByType("resource").length,
  });
}</script>"""


def test_in_a_browser_the_page_alone_fits_a_phone_and_shows_its_plots(run, tmp_path):
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    (tmp_path / "report.html").write_text(page_of(run), encoding="utf-8")
    (tmp_path / "probe.html").write_text(PROBE)
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += [
        "--disable-background-networking",
        "--disable-component-update",
        "--allow-file-access-from-files",
    ]
    flags += [f"--user-data-dir={tmp_path / 'profile'}", *["--no-sandbox"] * (os.geteuid() == 0)]
    command = [chromium, *flags, "--dump-dom", (tmp_path / "probe.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    seen = json.loads(re.search("<pre>(.*)</pre>", dom)[1])
    assert seen == {"overflow": 0, "images": [900], "fractionStacked": True, "fetched": 0}
