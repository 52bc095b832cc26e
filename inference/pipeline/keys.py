"""Content keys: a digest of the meaning of all that one task reads, and of nothing else."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from inference.errors import FormulaError
from inference.formula.parser import parse
from inference.outputs.registry import specs
from inference.packing import plain
from inference.store import Task
from inference.study.formulas import LINE_ROLES
from inference.study.options import NOT_COMPUTED
from inference.study.predictors import labels_of
from inference.study.source import mapping
from inference.study.study import Study

PARTS = (
    "data",
    "model",
    "priors",
    "options",
    "seed",
    "software",
    "files that the Python code reads",
)
# These keys of a parameter change no number, and reach the figures through `Task.labels`.
_SHOWN_ONLY = {"label", "unit"}
_SHORT = 8


def digest(value: Any) -> str:
    return _text_digest(json.dumps(value, default=plain))


def _text_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def changed_parts(before: Task, now: Task) -> list[str]:
    spans = {part: slice(i * _SHORT, (i + 1) * _SHORT) for i, part in enumerate(PARTS)}
    return [part for part, span in spans.items() if before.inputs[span] != now.inputs[span]]


def with_code_inputs(task: Task, code_inputs: str) -> Task:
    """Adds the digest of what the study's Python code reads, which is known once every point is checked."""
    if not code_inputs:
        return task
    return replace(task, key=digest([task.key, code_inputs])[:32], inputs=task.inputs + code_inputs[:_SHORT])


class Recipe(NamedTuple):
    """A task's key, but for the arrays that it reads and the fixed values."""

    arrays: list[str]
    # The digests of the `PARTS`.
    digests: list[str]


class Keys:
    """Makes the tasks of one study. An array that its points share is read once."""

    def __init__(self, software: str) -> None:
        self.software = software
        self.arrays: dict[str, tuple[Any, str]] = {}

    def task(self, study: Study, output: str, point: Mapping[str, Any]) -> Task:
        # Renumbered points share all but their numbers, which `solve` also reads as they were written.
        solves = any(vars(one).get("solve") for one in study.outputs.values())
        recipe = study.reuse(
            ("key", output), lambda: self._recipe(study, output), self, solves and study.source
        )
        values = [self._array(name, study.data.values[name]) for name in recipe.arrays]
        fixed = repr([parameter.fixed for parameter in study.parameters.values()])
        data, model, *rest = recipe.digests
        digests = [_text_digest(" ".join([*values, data])), _text_digest(fixed + model), *rest]
        key = _text_digest(repr([output, sorted((point := plain(point)).items()), "".join(digests)]))[:32]
        return Task(output, study.outputs[output].kind, point, key, "".join(d[:_SHORT] for d in digests))

    def _recipe(self, study: Study, output: str) -> Recipe:
        options = dict(_options_read(study, output))
        with_priors = any(study.outputs[name].reads_priors() for name in options)
        priors = dict(study.priors) if with_priors else {}
        hypotheses = {
            name: study.hypotheses[name].model_dump(exclude=set() if with_priors else {"priors", "odds"})
            for one in options.values()
            for name in hypotheses_named(one)
            if name in study.hypotheses
        }
        parameters = {
            name: one.model_dump(exclude={*_SHOWN_ONLY, "fixed"}) for name, one in study.parameters.items()
        }
        solved = _as_written(study, options) if any(one.get("solve") for one in options.values()) else []
        ode = study.ode.model_dump() if study.ode else {}
        text = repr([options, priors, parameters, dict(study.model), hypotheses, solved, ode])
        reach = _Reach(study, text)
        indices = {one.index for one in study.parameters.values() if one.index} - study.data.planned.keys()
        indices.update(filter(None, [ode.get("by"), *(one.get("cluster") for one in options.values())]))
        indices |= _grouping_columns(study, f"{text} {reach.definitions}")
        labels = [self._array(f"labels of {name}", study.data.labels(name)) for name in sorted(indices)]
        labels += map(repr, (labels_of(study.predictors), study.data.levels, study.data.categories))
        if study.outputs[output].places_rows(bool(study.predictors)):
            labels += sorted(record.sha256 for record in study.data.files)
        if templates := study.lowered.get("templates"):
            labels += [name for channel in templates.channels for name in channel.formulas]
        variants = {name: _section_meanings(sections) for name, sections in hypotheses.items()}
        model = _section_meanings({"model": dict(study.model), "define": reach.definitions})
        budget = None if study.outputs[output].work().only_fits else study.budget
        blind = [study.blind.truth, sorted(study.data.hidden)] if study.blind else []
        parts = (
            [reach.values, sorted(reach.formulas.items()), sorted(reach.planned.items()), labels, *blind],
            [parameters, model, variants, study.python_digest, _meaning(solved), _meaning(ode)],
            _section_meanings({"priors": priors}),
            [{name: _section_meanings(one) for name, one in options.items()}, budget],
            study.seed,
            self.software,
        )
        return Recipe(reach.values, [digest(part) for part in parts])

    def _array(self, name: str, array: Any) -> str:
        if name not in self.arrays or self.arrays[name][0] is not array:
            content = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
            self.arrays[name] = (
                array,
                f"{array.dtype.str} {array.shape} {hashlib.sha256(content).hexdigest()}",
            )
        return self.arrays[name][1]


def _grouping_columns(study: Study, text: str) -> set[str]:
    """Those in `a[column]` and `by=column`, whose labels count as they were written: 1.10 is not 1.1."""
    found = (name.strip("`") for name in re.findall(r"(?:\[|\bby *=) *(`[^`]+`|[\w.]+)", text))
    return {name for name in found if study.data.aliases.get(name, name) in study.data.written}


def _as_written(study: Study, outputs: Iterable[str]) -> list[Any]:
    """Solving changes one datum, and so all that was worked out from it."""

    def without(keys: Any, unwanted: set[str]) -> dict[str, Any]:
        return {key: value for key, value in mapping(keys).items() if key not in unwanted}

    source = study.source
    return [
        sorted(source.section("data").items()),
        sorted(record.sha256 for record in study.data.files),
        {name: without(keys, _SHOWN_ONLY) for name, keys in source.section("parameters").items()},
        {
            name: without(keys, {role for role in LINE_ROLES if mapping(mapping(keys).get(role))})
            for name, keys in source.section("hypotheses").items()
        },
        [without(source.section("outputs")[name], NOT_COMPUTED) for name in outputs],
        *filter(None, [source.raw.get("channels")]),
    ]


def _section_meanings(sections: Mapping[str, Any]) -> dict[str, Any]:
    """The order of definitions and priors means nothing. That of the model's lines is the toys' order."""
    return {
        **sections,
        **{
            key: _meaning(sections[key])
            for key in ("model", *specs().output_keys.formulas)
            if key in sections
        },
        **{key: _meaning(sorted(sections[key].items())) for key in ("define", "priors") if key in sections},
    }


def _meaning(value: Any) -> Any:
    """The value with each formula in it as its tree, which knows no spaces or needless brackets."""
    if isinstance(value, dict):
        return {name: _meaning(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_meaning, value))
    return _tree_digest(value) if isinstance(value, str) else value


@lru_cache(maxsize=4096)
def _tree_digest(text: str) -> str:
    try:
        return digest(repr(parse(text)))
    except FormulaError:
        return text


def _options_read(study: Study, output: str) -> Iterator[tuple[str, dict[str, Any]]]:
    options = study.outputs[output]
    values = options.model_dump(exclude=NOT_COMPUTED, warnings=False)
    yield output, values | {"written": sorted(options.model_fields_set - NOT_COMPUTED)}
    for name in _names(values, options.references):
        if name in study.outputs and name != output:
            yield from _options_read(study, name)


def _names(options: Mapping[str, Any], keys: Iterable[str]) -> list[str]:
    values = [options.get(key) for key in keys]
    listed = [item for value in values for item in (value if isinstance(value, list) else [value])]
    return [item for item in listed if isinstance(item, str)]


def hypotheses_named(options: Mapping[str, Any]) -> list[str]:
    return _names(options, specs().output_keys.hypotheses)


def _words(text: str) -> set[str]:
    # The text may be a repr, in which a line break is written as \n.
    return set(re.findall(r"[^\W\d]\w*", re.sub(r"\\[ntr]|\\x\w\w|\\u\w{4}", " ", text).lower()))


class _Reach:
    """The definitions and data that some text mentions, directly or not. In doubt, a name counts."""

    def __init__(self, study: Study, text: str) -> None:
        data = study.data
        formulas = {name: repr(tree) for name, tree in [*data.formulas.items(), *data.filters.items()]}
        self.words = _words(text).union(*(_words(repr(tree)) for tree in data.filters.values()))
        links = [*study.define.items(), *formulas.items(), *data.aliases.items()]
        while reached := [link for link in links if self._mentions(link[0])]:
            links = [link for link in links if link not in reached]
            self.words.update(*(_words(target) for _, target in reached))
        self.definitions = {name: text for name, text in study.define.items() if self._mentions(name)}
        self.formulas = {
            name: text for name, text in formulas.items() if self._mentions(name) or name in data.filters
        }
        self.planned = {name: rows for name, rows in data.planned.items() if self._mentions(name)}
        self.values = sorted(
            name
            for name in data.values
            if self._mentions(name) or name.rpartition(".")[0] in self.formulas.keys() - data.filters.keys()
        )

    def _mentions(self, name: str) -> bool:
        return _words(name.rpartition(".")[2]) <= self.words
