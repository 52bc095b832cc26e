"""The study reference agrees with the code."""

import runpy

from inference.formula import parser, vectors
from inference.study import limits


def test_the_key_tables_are_current(root):
    script = runpy.run_path(str(root / "docs" / "key_tables.py"))
    for page in (path.read_text(encoding="utf-8") for path in script["PAGES"]):
        assert page == script["updated"](page), "Run `python docs/key_tables.py`."


def test_the_limits_are_stated(root):
    page = (root / "docs" / "study.md").read_text(encoding="utf-8")
    stated = page.partition("## Limits")[2].replace(" MB", ",000,000").replace(",", "").split()
    own = [
        v for name, v in vars(limits).items() if name.isupper() and name not in ("MAX_TOYS", "MAX_PROBLEMS")
    ]
    assert {*own, parser.MAX_LENGTH, parser.MAX_DEPTH, vectors.MAX_ELEMENTS} <= {
        int(w) for w in stated if w.isdigit()
    }
