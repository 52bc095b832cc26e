"""Rewrites the tables of keys in the manual from the schema: `python docs/key_tables.py`."""

import re
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from inference.outputs.power.spec import Solve
from inference.outputs.registry import specs
from inference.study.data.forms import FORMS
from inference.study.lowering.templates.forms import SampleForm, WorkspaceForm
from inference.study.ode import Ode, State
from inference.study.plot import Plot, PlotStyle
from inference.study.schema import is_shown
from inference.study.sections import Blind, Hypothesis, Outline, Parameter
from inference.tables.options import ReadOptions

KINDS = specs()
PAGES = [
    Path(__file__).with_name(name)
    for name in ("study.md", "dynamics.md", "templates.md", "searches.md", "plots.md")
]
SHARED = {
    "of": "estimate",
    "under": "estimate",
    "asimov": "estimate",
    "truth": "power",
    "others": "power",
    "toys": "test",
    "precision": "test",
    "max_toys": "test",
    "sweep": "test",
    "plot": "test",
}


def choices(annotation: Any) -> list[str]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for part in get_args(annotation) for choice in choices(part)]


def row(name: str, field: FieldInfo) -> str:
    default = field.default
    if isinstance(default, list):
        default = default[0] if len(default) == 1 else f"[{', '.join(map(str, default))}]"
    shown = "required" if field.is_required() else f"`{str(default).lower()}`" if is_shown(default) else ""
    values = ", ".join(f"`{choice}`" for choice in choices(field.annotation) if name != "truth")
    return f"| `{field.alias or name}` | {shown} | {f'{values}. ' if values else ''}{field.description} |"


def table(fields: dict[str, FieldInfo]) -> str:
    ordered = sorted(fields.items(), key=lambda pair: not pair[1].is_required())
    return "\n".join(["| key | default | meaning |", "|---|---|---|", *(row(*pair) for pair in ordered)])


def keys(model: type[BaseModel]) -> str:
    return table(
        {name: field for name, field in model.model_fields.items() if name not in ReadOptions.model_fields}
    )


def kind(name: str) -> str:
    fields = {key: field for key, field in KINDS[name].model_fields.items() if key != "kind"}
    shared = [
        key
        for key, model in SHARED.items()
        if key in fields and fields[key].description == KINDS[model].model_fields[key].description
    ]
    own = {key: field for key, field in fields.items() if key not in shared}
    taken = ", ".join(f"`{key}`" for key in shared if key not in ("sweep", "plot"))
    text = f"### {name}\n\n{KINDS[name].__doc__}{f' Shared keys: {taken}.' if taken else ''}"
    text += f"\n\n{table(own)}" if own else ""
    return text + (f"\n\nThe keys of `solve`:\n\n{keys(Solve)}" if "solve" in own else "")


def updated(page: str) -> str:
    blocks = {
        "study": keys(Outline),
        "parameter": keys(Parameter),
        "hypothesis": keys(Hypothesis),
        "blind": keys(Blind),
        "plot": keys(Plot),
        "style": keys(PlotStyle),
        "sample": keys(SampleForm),
        "workspace": keys(WorkspaceForm),
        "ode": keys(Ode),
        "state": keys(State),
        "shared": table({key: KINDS[model].model_fields[key] for key, model in SHARED.items()}),
        "kinds": "\n\n".join(map(kind, KINDS)),
        **{key: keys(form) for key, form in FORMS.items()},
    }
    pattern = re.compile(r"(<!-- keys: (\w+) -->).*?(<!-- end -->)", re.DOTALL)
    return pattern.sub(lambda match: f"{match[1]}\n{blocks[match[2]]}\n{match[3]}", page)


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(updated(page.read_text(encoding="utf-8")), encoding="utf-8")
