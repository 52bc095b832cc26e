"""Simulated data sets, as tables that `data` can read."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from inference.frequentist.studies.truths import truths_of
from inference.model.model import Model
from inference.model.simulate import Batch
from inference.outputs.context import Context
from inference.outputs.simulate.spec import Simulate
from inference.records import Figure, Layer, Panel, Result, Row
from inference.study.predictors import coded_labels

Columns = dict[str, Any]
MOST_PLOTTED = 4


def run(options: Simulate, model: Model, context: Context) -> Result:
    truths, toys, rows = truths_of(options.truth, model, context, options.others), options.toys, []
    parts: dict[str, list[Columns]] = {}
    for number, truth in enumerate(truths):
        batch, thetas = truth.draw(context.rng(truth.label), toys)
        labels: Columns = {"toy": number * toys + np.arange(1, toys + 1)} if toys * len(truths) > 1 else {}
        for name in truth.shown if labels or truth.from_prior else ():
            for element in model.layout.positions[name]:
                labels[f"true_{model.layout.names[element]}"] = np.broadcast_to(thetas[element], toys)
        for names in of_one_length(model, batch):
            table = table_of(model, {name: batch[name] for name in names}, labels)
            parts.setdefault(f"data-{column_name(model, names[0])}", []).append(table)
        rows.append(Row("data_sets", toys, via="toys", truth=truth.shown))
    tables = {
        name: {column: np.concatenate([part[column] for part in each]) for column in each[0]}
        for name, each in parts.items()
    }
    files = ", ".join(f"{name}.csv" for name in tables)
    procedure = f"The data sets were drawn from the model, and are in {files}."
    return Result(rows, procedure, tables, lambda: [figure_of(model, batch)])


def column_name(model: Model, name: str) -> str:
    """The header under which a study that reads the table back would find this name."""
    short = name.rpartition(".")[2]
    return re.sub(r"\W", "_", short if model.compiler.study.data.aliases.get(short) == name else name)


def of_one_length(model: Model, batch: Batch) -> list[list[str]]:
    groups: dict[object, list[str]] = {}
    for name, values in batch.items():
        groups.setdefault(model.compiler.ragged.get(name) or values.shape[1:2], []).append(name)
    return list(groups.values())


def constant_columns(model: Model, lines: Sequence[str], rows: int) -> Columns:
    """The constants that those lines read row by row. Edges of bins make two columns."""
    study = model.compiler.study
    columns: Columns = {}
    constants, codes = study.data.values, coded_labels(study.predictors)
    for name in dict.fromkeys(name for line in lines for name in model.reads(model.lines[line])):
        if name not in constants or name in model.data or name in model.compiler.definitions:
            continue
        values, column = constants[name], column_name(model, name)
        if values.shape == (rows,) and name in codes:
            columns |= {column_name(model, own): study.data.labels(own) for own in codes[name].columns}
        elif values.shape == (rows,):
            columns[column] = values
        elif values.shape == (rows + 1,) and rows > 1:
            columns |= {f"{column}_low": values[:-1], f"{column}_high": values[1:]}
    return columns


def table_of(model: Model, batch: Batch, labels: Mapping[str, Any]) -> Columns:
    """A row for each row of each toy."""
    first = next(iter(batch.values()))
    toys, rows = (*first.shape, 1)[:2]
    constants = constant_columns(model, [name for name in batch if name in model.lines], rows)
    columns = {name: np.tile(values, toys) for name, values in constants.items()}
    for name, values in batch.items():
        levels = model.compiler.study.data.categories.get(name)
        for i, column in enumerate(values.reshape(toys * rows, -1).T):
            columns[column_name(model, name) + (f"_{i}" if values.ndim > 2 else "")] = (
                column if levels is None else np.array(levels)[column.astype(int)]
            )
    columns = {key + "_" * (key in columns): np.repeat(x, rows) for key, x in labels.items()} | columns
    present = ~np.isnan(first.reshape(toys * rows, -1)[:, 0])
    return {name: values[present] for name, values in columns.items()}


def figure_of(model: Model, batch: Batch) -> Figure:
    panels = []
    for name in [name for name in batch if name in model.lines][:MOST_PLOTTED]:
        values = batch[name][np.isfinite(batch[name])]
        bins: Any = int(np.clip(np.sqrt(values.size), 5, 60))
        if values.size and not np.any(values % 1):
            width = np.ceil((np.ptp(values) + 1) / 60)
            bins = np.arange(values.min() - 0.5, values.max() + width, width)
        counts, edges = np.histogram(values, bins)
        steps = Layer("steps", edges, counts, colour=0)
        panels.append(Panel([steps], column_name(model, name), "values per bin"))
    return Figure("simulated", "All the values simulated, at the last truth.", panels, min(len(panels), 2))
