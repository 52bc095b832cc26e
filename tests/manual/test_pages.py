"""Every page of the manual, run from top to bottom. docs/architecture.md lists the kinds of block."""

import csv
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import inference

ROOT = Path(__file__).parents[2]
DOCS = sorted(ROOT.glob("docs/*.md"))
BLOCK = re.compile(r"^ *```(\w*)(.*?)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
# CI itself runs make and installs the package, and tests/pipeline/slurm/run.sh uses the SLURM profile.
RUN_ELSEWHERE = re.compile(r"make (demo|test|bench)\b|pip install |inference run .*--profile slurm")

each_page = pytest.mark.parametrize(
    "page", [ROOT / "README.md", ROOT / "config/README.md", *DOCS], ids=lambda p: str(p.relative_to(ROOT))
)


def blocks(page):
    for language, options, text in BLOCK.findall(page.read_text(encoding="utf-8")):
        yield language, dict(word.split("=") for word in shlex.split(options)), text


def shell(script, status):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "CHECKOUT": str(ROOT)}
    done = subprocess.run(["sh", "-ec", script], env=environment, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def compute_the_rest(path):
    """The outputs that no command on the page has run."""
    study, summary = inference.load(path), Path("results", path.stem, "summary.csv")
    lines = summary.read_text(encoding="utf-8").splitlines() if summary.exists() else []
    for name in study.outputs.keys() - {row["output"] for row in csv.DictReader(lines)}:
        answers = study.compute(name)
        assert not answers.failed, answers


@each_page
def test_a_page_runs_from_top_to_bottom(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    studies, names, printed = [], {}, ""
    for language, options, text in blocks(page):
        match language:
            case "yaml" if text.startswith("# fragment"):
                assert isinstance(yaml.safe_load(text), dict)
            case "yaml":
                named = re.match(r"# (\S+\.yaml)\n", text)
                studies.append(Path(named[1] if named else f"study{len(studies)}.yaml"))
                studies[-1].write_text(text, encoding="utf-8")
            case "csv" | "json":
                Path(options["title"]).write_text(text, encoding="utf-8")
            case "sh":
                printed = shell(text, int(options.get("status", 0)))
            case "python":
                exec(text, names)
                printed = capsys.readouterr().out
            case "text" if options.get("title") == "output":
                assert text in printed, printed
            case "console":
                assert all(map(RUN_ELSEWHERE.match, text.splitlines())), text
            case _:
                # tests/pipeline/test_workflow.py runs the Snakefile.
                assert language in ("text", "snakefile")
    for study in studies:
        compute_the_rest(study)


def prose(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", re.sub("`.*?`", "", prose(page))):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\(docs/(.*?)\)", prose(ROOT / "README.md"), re.MULTILINE)
    assert sorted(listed) == [page.name for page in DOCS]


def test_the_architecture_names_code_that_exists():
    named = re.findall(r"`([\w/]+(?:\.py|/))`", prose(ROOT / "docs/architecture.md"))
    paths = [path for folder in ("inference", "tests") for path in (ROOT / folder).rglob("*")]
    paths += [ROOT / "inference", ROOT / "workflow"]
    assert named
    assert not [name for name in named if not any(path.match(name) for path in paths)]
