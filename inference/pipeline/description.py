"""A study as its report shows it. Of the data, that is only what its outputs read."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from inference.errors import FormulaError
from inference.formula.observables import observables
from inference.formula.parser import parse
from inference.formula.tree import names, unparse
from inference.outputs.registry import specs
from inference.packing import plain
from inference.pipeline.keys import hypotheses_named
from inference.pipeline.places import portable, shortened, without_paths
from inference.records import Labels
from inference.study.blind import blind_note
from inference.study.data.files import full_path
from inference.study.formulas import texts
from inference.study.predictors import coded_labels
from inference.study.source import Source
from inference.study.study import Study
from inference.study.styles import style_of

SHOWN_VALUES = 8
SECTIONS = ("title", "description", "seed", "define", "ode", "model", "priors", "outputs")


def describe(study: Study) -> dict[str, Any]:
    data = {
        name: {"shape": array.shape, "values": array.flat[:SHOWN_VALUES], "planned": False}
        for name, array in study.data.values.items()
    }
    for name, rows in study.data.planned.items():
        data[name] = {"shape": [rows] if rows else [], "values": [], "planned": True}
    for name in study.data.hidden:
        data[name]["blind"] = True
    for name in study.data.units.keys() & data.keys():
        data[name]["unit"] = study.data.units[name]
    for name, tree in study.data.formulas.items():
        data.setdefault(name, {"shape": [], "values": [], "planned": True})["formula"] = unparse(tree)
    outputs = [options.model_dump(exclude={"sweep"}, warnings=False) for options in study.outputs.values()]
    named = {name for options in outputs for name in hypotheses_named(options)}
    hypotheses = {name: hypothesis for name, hypothesis in study.hypotheses.items() if name in named}
    read = _names_read(study, outputs, [study, *hypotheses.values()])
    lines = {
        key: _without_templates(study, key, getattr(study, key)) for key in ("define", "priors", "model")
    }
    inner = _inner_names(study)
    templates = study.lowered.get("templates")
    described = {name: getattr(study, name) for name in SECTIONS} | {
        **{
            key: {name: text for name, text in own.items() if name not in inner} for key, own in lines.items()
        },
        "templates": templates and templates.summary(),
        # The numbers of these two can come from data.
        "hypotheses": hypotheses,
        "parameters": {name: p for name, p in study.parameters.items() if name in read - inner},
        "data": _without_templates(
            study, "data", {name: about for name, about in data.items() if name in read - inner}
        ),
        "tables": [plain(f) | {"path": portable(f.path, study.source.folder)} for f in study.data.files],
        "notes": [without_paths(note, [study.source.folder]) for note in study.data.notes],
        "blind": study.blind and blind_note(study.blind, study.data),
        "plot": style_of(study),
        "python_digest": study.python_digest,
    }
    return dict(plain(described))


def _without_templates(study: Study, section: str, entries: Mapping[str, Any]) -> dict[str, Any]:
    """Of what templates generate, only the counts are listed. Their summary stands for the rest."""

    def is_generated(name: str) -> bool:
        return study.source.origin((section, name))[0] in ("channels", "workspace")

    return {name: value for name, value in entries.items() if name in study.model or not is_generated(name)}


def _inner_names(study: Study) -> set[str]:
    """What `terms` generate and no user names. The terms themselves stand for it."""
    made = {name for (_, name), origin in study.source.origins.items() if origin[-1] == "terms"}
    return made - {f"{name}.{part}" for name in study.predictors for part in ("sd", "cor", "partial")}


def labels_of(study: Study) -> Labels:
    units = study.data.units
    spellings = {name: name for name in units} | dict(study.data.aliases)
    labels = {name: ["", units[column]] for name, column in spellings.items() if column in units}
    tables = {file.name for file in study.data.files if file.rows is not None}
    columns = {name: name.partition(".")[2] for name in study.data.values if name.partition(".")[0] in tables}
    # A column goes without its table, unless another has its name.
    counts = Counter(columns.values())
    labels |= {name: [own, units.get(name, "")] for name, own in columns.items() if counts[own] == 1}
    labels |= {name: [title, ""] for name, title in study.data.titles.items()}
    return labels | {name: [p.label, p.unit] for name, p in study.parameters.items() if p.label or p.unit}


def outside(source: Source, files: Iterable[str]) -> list[str]:
    """Those of the files that lie outside the study's folder, even if a link in it leads to them."""
    real = {name: Path(os.path.realpath(full_path(source, name))) for name in files}
    found = {name: path for name, path in real.items() if not path.is_relative_to(source.folder)}
    return sorted({shortened(portable(str(path), source.folder)) for path in found.values()})


def _names_read(study: Study, outputs: Sequence[Mapping[str, Any]], variants: Sequence[Any]) -> set[str]:
    """`variants` are the study and its hypotheses in use, which each have lines of their own."""
    roots = [options.get(key) for options in outputs for key in (*specs().output_keys.formulas, "of")]
    roots += [[*map(observables, variant.model), *variant.model.values()] for variant in variants]
    roots.append(study.source.raw.get("channels"))
    roots += [study.ode.model_dump()] if study.ode else []
    if any(options.reads_priors() for options in study.outputs.values()):
        roots += [list(variant.priors.values()) for variant in variants]
    codes = coded_labels(study.predictors)
    pending, read = list(_names_in(roots)), set[str]()
    while pending:
        if (name := pending.pop()) not in read:
            read.add(name)
            pending += _names_in([variant.define.get(name) for variant in variants])
            pending += names(study.data.formulas[name]) if name in study.data.formulas else []
            index = study.parameters[name].index if name in study.parameters else None
            pending += codes[name].columns if name in codes else ()
            pending += filter(None, (study.data.aliases.get(name), index))
    return read


def _names_in(formulas: Any) -> Iterator[str]:
    for text in texts(formulas):
        try:
            yield from names(parse(text))
        except FormulaError:
            # An element's label, in `of`, need not be a formula.
            yield text.partition("[")[0]
