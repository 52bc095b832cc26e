"""What the Python API returns: the summary, and each output's tables, figures and draws."""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from inference.errors import nearest
from inference.records import Draws, Result, Row
from inference.store import Run, Task
from inference.tabular import summary_columns, summary_record

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class Answers:
    tasks: Sequence[Task]
    _rows: Callable[[Task], Sequence[Row]]
    _result: Callable[[Task], Result]
    # The results folder, after `inference.run`.
    folder: Path | None = None
    # What would run and why, after a dry run.
    plan: Sequence[str] = ()
    _style: Mapping[str, Any] | None = None

    @classmethod
    def of(cls, run: Run) -> "Answers":
        return cls(run.tasks, run.task_rows, run.result, run.folder, _style=run.study.get("plot"))

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        """The lines of summary.csv as dicts, with None for an empty number."""
        return [summary_record(t.output, t.kind, t.point, row) for t in self.tasks for row in self._rows(t)]

    @cached_property
    def summary(self) -> "pd.DataFrame":
        import numpy as np
        import pandas as pd

        columns: dict[str, Any] = {
            name: [row.get(name) for row in self.rows] for name in summary_columns(self.rows)
        }
        numbers = {
            name: np.array(columns[name], dtype=float) for name in ("value", "mc_error", "level", "piece")
        }
        return pd.DataFrame(columns | numbers)

    @property
    def failed(self) -> bool:
        return any(row["status"] in ("failed", "not_converged") for row in self.rows)

    def result(self, output: str | None = None, point: Mapping[str, Any] | None = None) -> Result:
        """All that one output found at one sweep point. Either may be left out if there is only one."""
        outputs = {task.output for task in self.tasks}
        if output is not None and output not in outputs:
            raise LookupError(f"There is no output `{output}`. {nearest(output, outputs)}")
        found = [
            task
            for task in self.tasks
            if output in (None, task.output) and all(task.point.get(k) == v for k, v in (point or {}).items())
        ]
        if len(found) != 1:
            raise LookupError(f"{len(found)} results match. Name one output and, in a sweep, one `point`.")
        return self._result(found[0])

    def tables(
        self, output: str | None = None, point: Mapping[str, Any] | None = None
    ) -> dict[str, "pd.DataFrame"]:
        import pandas as pd

        return {name: pd.DataFrame(dict(table)) for name, table in self.result(output, point).tables.items()}

    def figures(
        self, output: str | None = None, point: Mapping[str, Any] | None = None
    ) -> dict[str, "Figure"]:
        from inference.report.plots import draw

        return {figure.name: draw(figure, self._style) for figure in self.result(output, point).figures()}

    def draws(
        self, output: str | None = None, point: Mapping[str, Any] | None = None, under: str | None = None
    ) -> Draws:
        """Draws as arrays shaped (chain, draw, …) in `.posterior`; by default the first `under`'s."""
        result = self.result(output, point)
        is_known = under is None or any((row.under or "full") == under for row in result.rows)
        if (draws := result.other_draws.get(under or "", result.draws if is_known else None)) is None:
            raise LookupError(f"This output has no posterior draws{f' under `{under}`' if under else ''}.")
        return draws

    def to_arviz(
        self, output: str | None = None, point: Mapping[str, Any] | None = None, under: str | None = None
    ) -> Any:
        """The draws as ArviZ's own object. It needs `pip install arviz`."""
        import arviz

        from inference.pipeline.netcdf import write_draws

        with tempfile.TemporaryDirectory() as scratch:
            write_draws(path := Path(scratch, "draws.nc"), self.draws(output, point, under))
            return arviz.from_netcdf(path).load()

    def _shown(self) -> "pd.DataFrame":
        table = self.summary.astype(object).fillna("")
        return table.loc[:, (table != "").any()]

    def __repr__(self) -> str:
        return "\n".join(self.plan) or self._shown().to_string(index=False, max_rows=60, max_colwidth=60)

    def _repr_html_(self) -> str | None:
        return None if self.plan else self._shown().to_html(index=False, max_rows=60, border=0)
