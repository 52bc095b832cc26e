"""Reruns a finished study from provenance.json, and compares the two summaries."""

import csv
import math
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import NormalDist
from typing import Any, Literal

from inference.errors import InvalidStudy, Problem
from inference.pipeline.folder import file_digest
from inference.pipeline.places import candidates
from inference.pipeline.running import Session, Settings
from inference.pipeline.upgrade import upgraded
from inference.store import FORMAT, is_intact, read_json
from inference.study.data.files import full_path
from inference.study.source import Source

Record = Mapping[str, str]
# The chance that some number of a sound rerun is called different.
FALSE_ALARM = 1e-4
ROUNDING = 1e-6
MOST_SHOWN = 10
NOW_REFUSED = (
    "This version refuses the study, so it confirms none of its numbers. See Upgrading in the changelog."
)
# These describe one random run, and have no error of their own to be held to. `kind.` limits one to a kind.
DIAGNOSTICS = {
    *("ess_bulk", "ess_tail", "r_hat", "acceptance", "divergences", "prior_sensitivity"),
    *("elpd_loo_se", "pareto_k_max", "calibration.p"),
}
NEEDED = {
    *("study", "study_file", "study_folder", "outputs", "versions", "platform", "device"),
    *("file_sha256", "python_sha256", "summary_sha256", "code_sha256"),
}
FINDINGS = ("method", "via", "value", "mc_error", "status", "note")


@dataclass(frozen=True)
class Verification:
    finding: Literal["identical", "within Monte Carlo error", "different"]
    details: list[str]


def verify(results: Path, data: Path | None, cores: int | None, trust: bool) -> Verification:
    """The rerun is made in a temporary folder, and the results stay as they are."""
    folder = _study_results(results)
    record = _read_record(folder / "provenance.json")
    base = data.resolve() if data else _study_folder(folder, record)
    digests = {path: file_digest(_from(base, path)) for path in record["file_sha256"]}
    changed = [path for path, digest in digests.items() if digest != record["file_sha256"][path]]
    causes = [f"The data file {path} has changed since the run." for path in changed]
    if missing := [path for path, digest in digests.items() if digest is None]:
        remedy = "Give the folder that the study's paths start from with `--data DIR`."
        raise InvalidStudy(
            *(Problem("This data file is not there.", remedy, str(_from(base, path))) for path in missing)
        )
    if file_digest(folder / "summary.csv") != record["summary_sha256"]:
        causes.append("summary.csv was edited after the run.")
    # With the same data and an unedited summary, a row that is new can only come from a later version.
    may_add_rows = not causes
    if not is_intact(folder / "provenance.json"):
        causes.append("provenance.json was edited after the run.")

    study = upgraded(record["study"]) if record["format"] == 1 else record["study"]
    source = Source.from_json({"folder": base, "file": record["study_file"], "study": study}, trust)
    with tempfile.TemporaryDirectory() as scratch:
        settings = Settings(Path(scratch), cores, only=record["outputs"], report=False, trust=trust)
        try:
            with Session([Path(scratch, "study.yaml")], settings, source=source) as session:
                rerun = session.carry_out(session.planners[0])
        except InvalidStudy as error:
            if record["format"] == FORMAT or changed or (study.get("python") and not trust):
                raise
            refusals = [f"{problem.cause} {problem.remedy}".strip() for problem in error.problems]
            return Verification("different", [*causes, NOW_REFUSED, *refusals])
        causes += _software_changes(record, rerun.provenance)
        if file_digest(rerun.folder / "summary.csv") == file_digest(folder / "summary.csv"):
            return Verification("identical", causes)
        differences = compare(_read_summary(folder), _read_summary(rerun.folder), may_add_rows)
    if len(differences) > MOST_SHOWN:
        differences[MOST_SHOWN:] = [f"{len(differences) - MOST_SHOWN} more rows differ."]
    causes = causes or ["The study, data and versions are the same: the processor may differ."]
    return Verification("different" if differences else "within Monte Carlo error", causes + differences)


def compare(recorded: list[Record], rerun: list[Record], may_add_rows: bool = True) -> list[str]:
    """A sentence for each row that differs by more than Monte Carlo error or rounding."""
    # Columns that a later version adds play no part.
    columns = [name for name in (recorded[0] if recorded else ()) if name not in (*FINDINGS, "kind")]
    new: dict[str, list[Record]] = {}
    for row in rerun:
        new.setdefault(_name(row, columns), []).append(row)
    sigmas = -NormalDist().inv_cdf(FALSE_ALARM / 2 / max(len(recorded), 1))
    differences, old = [], [(_name(row, columns), row) for row in recorded]
    for name, row in old:
        if name not in new:
            differences.append(f"{name}: only in the results")
        elif not any(_agree(row, other, sigmas) for other in new[name]):
            was, now = (f"{one['value'] or 'empty'} ({one['status']})" for one in (row, new[name][0]))
            differences.append(f"{name}: was {was}, is now {now}")
    added = [] if may_add_rows else sorted(new.keys() - {name for name, _ in old})
    return differences + [f"{name}: only in the rerun" for name in added]


def _agree(old: Record, new: Record, sigmas: float) -> bool:
    if old["status"] != new["status"]:
        return False
    if old["value"] == new["value"] or DIAGNOSTICS & {
        old["quantity"],
        f"{old.get('kind')}.{old['quantity']}",
    }:
        return True
    try:
        error = math.hypot(float(old["mc_error"] or 0), float(new["mc_error"] or 0))
        return math.isclose(
            float(old["value"]), float(new["value"]), rel_tol=ROUNDING, abs_tol=sigmas * error
        )
    except ValueError:
        return False


def _name(row: Record, columns: Sequence[str]) -> str:
    return ", ".join(f"{column} {row[column]}" for column in columns if row.get(column))


def _from(folder: Path, name: str) -> Path:
    return full_path(Source({}, folder), name)


def _read_summary(folder: Path) -> list[Record]:
    with (folder / "summary.csv").open(encoding="utf-8-sig", errors="replace", newline="") as file:
        reader = csv.DictReader(file)
        if not {*FINDINGS, "quantity"} <= set(reader.fieldnames or ()):
            raise InvalidStudy(
                Problem("Its columns are not those of a summary.", "", str(folder / "summary.csv"))
            )
        return list(reader)


def _study_results(results: Path) -> Path:
    results = results.parent if results.name == "provenance.json" else results
    found = list(results.glob("provenance.json")) or sorted(results.glob("*/provenance.json"))
    if len(found) != 1 or not found[0].with_name("summary.csv").is_file():
        remedy = (
            f"Name the folder of one finished study, such as {found[0].parent if found else 'results/study'}."
        )
        raise InvalidStudy(Problem("This is not one study's results.", remedy, str(results)))
    return found[0].parent


def _read_record(path: Path) -> dict[str, Any]:
    try:
        record = dict(read_json(path))
    except (ValueError, TypeError):
        record = {}
    if record.get("format") not in range(1, FORMAT + 1) or not record.keys() >= NEEDED:
        cause = f"This is not a record in a format from 1 to {FORMAT}, which this version reads."
        raise InvalidStudy(Problem(cause, "Verify it with the version that wrote it.", str(path)))
    return record


def _study_folder(folder: Path, record: Mapping[str, Any]) -> Path:
    """Of the places where the data may be, the one with the most files that are as recorded."""

    def merit(place: Path) -> tuple[int, int, bool]:
        found = [(file_digest(_from(place, path)), digest) for path, digest in record["file_sha256"].items()]
        return (
            sum(a == b for a, b in found),
            sum(a is not None for a, _ in found),
            (place / record["study_file"]).exists(),
        )

    return max(candidates(record["study_folder"], folder), key=merit)


def _software_changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    changes = [
        f"{name} was {old[section].get(name)}, and is now {now}."
        for section in ("versions", "platform", "device")
        for name, now in new[section].items()
        if old[section].get(name) != now
    ]
    if old["python_sha256"] != new["python_sha256"]:
        changes.append("The study's `python` file has changed.")
    reads = old.get("python_reads", {}).items()
    changes += [
        f"{name}, which the Python code reads, has changed."
        for name, digest in reads
        if new["python_reads"].get(name) != digest
    ]
    return changes + ["The code or a numerical library has changed."] * (
        old["code_sha256"] != new["code_sha256"]
    )
