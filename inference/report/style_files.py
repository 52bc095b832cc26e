"""The settings in the text of a matplotlib style. It is data, so nothing in it may run."""

import ast
import re
from typing import Any

import matplotlib as mpl

from inference.errors import nearest

# These run LaTeX, or import or evaluate code.
REFUSED = ("text.usetex", "text.latex", "pgf.", "backend", "figure.hooks", "path.effects", "ps.usedistiller")
# All that a colour cycle needs. Matplotlib evaluates that setting.
CYCLE_SYNTAX = (
    ast.Expression,
    ast.Call,
    ast.keyword,
    ast.BinOp,
    ast.operator,
    ast.List,
    ast.Tuple,
    ast.Constant,
)


def read_style(text: str) -> dict[Any, Any]:
    """Raises ValueError, with the line and the cause. Matplotlib's own reader only logs those."""
    found: Any = mpl.RcParams()
    for number, line in enumerate(text.splitlines(), 1):
        # A `#` begins a comment, except within double quotes.
        key, _, value = (part.strip() for part in re.sub(r'("[^"]*")|#.*', r"\1", line).partition(":"))
        value = re.sub(r'^"(.*)"$', r"\1", value)
        if not key:
            continue
        if key.startswith(REFUSED) and value.lower() != "false":
            raise ValueError(f"line {number}: `{key}` is not taken, since it runs other code.")
        if key not in mpl.rcParamsDefault:
            raise ValueError(
                f"line {number}: there is no setting `{key}`. {nearest(key, mpl.rcParamsDefault)}"
            )
        try:
            for node in ast.walk(ast.parse(value, mode="eval")) if key == "axes.prop_cycle" else ():
                if not (isinstance(node, (*CYCLE_SYNTAX, ast.Load)) or getattr(node, "id", "") == "cycler"):
                    raise ValueError(value)
            found.update({key: value})
        except (ValueError, SyntaxError, TypeError):
            raise ValueError(f"line {number}: `{key}` cannot be `{value}`.") from None
    return dict(found)
