"""Content keys: a digest of all that one task reads, and of nothing else."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from inference.packing import plain
from inference.store import Task
from inference.study.outputs.kinds import REFERENCES
from inference.study.study import Data, Study

PARTS = ("data", "model", "priors", "options", "seed", "software")
_SHORT = 8
_BAYESIAN_KINDS = {"posterior", "compare", "predictive", "calibration"}
_BAYESIAN_METHODS = {"map", "credible", "hdi", "mode_centred"}
_NAMES_HYPOTHESES = ("under", "h0", "h1", "hypotheses")


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, default=plain).encode()).hexdigest()


def changed_parts(before: Task, now: Task) -> list[str]:
    spans = {part: slice(i * _SHORT, (i + 1) * _SHORT) for i, part in enumerate(PARTS)}
    return [part for part, span in spans.items() if before.inputs[span] != now.inputs[span]]


class Keys:
    """Makes the tasks of one study. An array that its points share is read once."""

    def __init__(self, software: str) -> None:
        self.software = software
        self.arrays: dict[str, tuple[Any, str]] = {}

    def task(self, study: Study, output: str, point: Mapping[str, Any]) -> Task:
        options = dict(_options_read(study, output))
        with_priors = any(map(_reads_priors, options.values()))
        priors = dict(study.priors) if with_priors else {}
        hypotheses = {
            name: study.hypotheses[name].model_dump(exclude=set() if with_priors else {"priors", "odds"})
            for one in options.values()
            for name in _names(one, _NAMES_HYPOTHESES)
            if name in study.hypotheses
        }
        model = [plain(study.parameters), dict(study.model), hypotheses, study.python_digest]
        if any(one.get("solve") for one in options.values()):
            # Solving changes one datum, and so all that was worked out from it.
            written = study.raw["outputs"]
            model += [study.raw.get(name) for name in ("data", "parameters", "hypotheses")]
            model += [{k: v for k, v in written[name].items() if k != "sweep"} for name in options]
        reach = _Reach(study, repr([options, priors, model]))
        values = {name: self._array(name, study.data.values[name]) for name in reach.values}
        indices = {one.index for one in study.parameters.values() if one.index} - study.data.planned.keys()
        labels = [self._array(f"labels of {name}", study.data.labels(name)) for name in sorted(indices)]
        units = {name: unit for name, unit in study.data.units.items() if name in values}
        parts = (
            [values, reach.formulas, reach.planned, labels, units],
            [model, reach.definitions],
            priors,
            options,
            study.seed,
            self.software,
        )
        digests = [digest(part) for part in parts]
        key = digest([output, sorted(point.items()), digests])[:32]
        inputs = "".join(one[:_SHORT] for one in digests)
        return Task(output, study.outputs[output].kind, plain(point), key, inputs)

    def _array(self, name: str, array: Any) -> str:
        if name not in self.arrays or self.arrays[name][0] is not array:
            content = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
            self.arrays[name] = (array, f"{array.dtype} {array.shape} {hashlib.sha256(content).hexdigest()}")
        return self.arrays[name][1]


def _options_read(study: Study, output: str) -> Iterator[tuple[str, dict[str, Any]]]:
    options = study.outputs[output]
    values = options.model_dump(exclude={"sweep"}, warnings=False)
    yield output, values | {"written": sorted(options.model_fields_set - {"sweep"})}
    for name in _names(values, REFERENCES):
        if name in study.outputs and name != output:
            yield from _options_read(study, name)


def _names(options: Mapping[str, Any], keys: Iterable[str]) -> list[str]:
    values = [options.get(key) for key in keys]
    listed = [item for value in values for item in (value if isinstance(value, list) else [value])]
    return [item for item in listed if isinstance(item, str)]


def _reads_priors(options: Mapping[str, Any]) -> bool:
    return (
        options["kind"] in _BAYESIAN_KINDS
        or options.get("method") in _BAYESIAN_METHODS
        or options.get("statistic") == "bayes_factor"
        or "prior" in (options.get("truth") or {}).values()
    )


def _words(text: str) -> set[str]:
    # The text may be a repr, in which a line break is written as \n.
    return set(re.findall(r"[^\W\d]\w*", re.sub(r"\\[ntr]|\\x\w\w|\\u\w{4}", " ", text).lower()))


class _Reach:
    """The definitions and data that some text mentions, directly or not. In doubt, a name counts."""

    def __init__(self, study: Study, text: str) -> None:
        data: Data = study.data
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
