"""Simulated data sets, as tables that `data` can read."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from inference.methods.context import Context
from inference.methods.rows import under_each
from inference.methods.simulation.truths import truths_of
from inference.model.model import Model
from inference.model.simulate import Batch
from inference.records import Figure, Layer, Panel, Result, Row
from inference.study.outputs.kinds import Simulate

Columns = dict[str, Any]


def run(options: Simulate, context: Context) -> Result:
    return under_each(options, context, lambda model, context: simulated(options, model, context))


def simulated(options: Simulate, model: Model, context: Context) -> Result:
    truths, rows = truths_of(options.truth, model, context), []
    parts: dict[str, list[Columns]] = {}
    for number, truth in enumerate(truths):
        batch, thetas = truth.draw(context.rng(truth.label), options.toys)
        labels: Columns = (
            {"toy": number * options.toys + np.arange(1, options.toys + 1)}
            if options.toys * len(truths) > 1
            else {}
        )
        for name in truth.shown if labels or truth.from_prior else ():
            for element in model.layout.positions[name]:
                labels[f"true_{model.layout.names[element]}"] = np.broadcast_to(thetas[element], options.toys)
        for name, table in tables_of(model, batch, labels).items():
            parts.setdefault(name, []).append(table)
        rows.append(Row("data_sets", options.toys, via="toys", truth=truth.shown))
    tables = {
        f"data-{name}": {key: np.concatenate([t[key] for t in each]) for key in each[0]}
        for name, each in parts.items()
    }
    procedure = (
        f"The data sets were drawn from the model, and are in {', '.join(f'{name}.csv' for name in tables)}."
    )
    return Result(rows, procedure, tables, lambda: [figure_of(model, batch)])


def column_name(model: Model, name: str) -> str:
    """What a study that reads the table back would call it."""
    return re.sub(
        r"\W",
        "_",
        name.rpartition(".")[2]
        if model.compiler.study.data.aliases.get(name.rpartition(".")[2]) == name
        else name,
    )


def tables_of(model: Model, batch: Batch, labels: Mapping[str, Any]) -> dict[str, Columns]:
    """One table for the lines of each length, with the constant columns that they read."""
    constants = model.compiler.study.data.values
    groups: dict[object, list[str]] = {}
    for name, values in batch.items():
        groups.setdefault(model.compiler.ragged.get(name) or values.shape[1:2], []).append(name)
    tables = {}
    for names in groups.values():
        toys, rows = (*batch[names[0]].shape, 1)[:2]
        columns: Columns = {key: np.repeat(values, rows) for key, values in labels.items()}
        read = (other for name in names if name in model.lines for other in model.reads(model.lines[name]))
        for name in dict.fromkeys(read):
            if (
                name in constants
                and name not in batch
                and name not in model.compiler.definitions
                and constants[name].shape == (rows,)
            ):
                columns[column_name(model, name)] = np.tile(constants[name], toys)
        for name in names:
            values = batch[name].reshape(toys * rows, -1).T
            for i, column in enumerate(values):
                columns[column_name(model, name) + (f"_{i}" if batch[name].ndim > 2 else "")] = column
        present = ~np.isnan(batch[names[0]].reshape(toys * rows, -1)[:, 0])
        tables[column_name(model, names[0])] = {key: values[present] for key, values in columns.items()}
    return tables


def figure_of(model: Model, batch: Batch) -> Figure:
    panels = []
    for name in [name for name in batch if name in model.lines][:4]:
        values = batch[name][np.isfinite(batch[name])]
        counts, edges = np.histogram(values, int(np.clip(np.sqrt(values.size), 5, 60)))
        panels.append(
            Panel([Layer("steps", edges, counts, colour=0)], column_name(model, name), "values per bin")
        )
    return Figure("simulated", "All the values simulated, at the last truth.", panels, min(len(panels), 2))
