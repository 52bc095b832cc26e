"""The `inference` command. Each subcommand imports what it needs, so that `--help` is quick."""

import json
import os
import signal
import sys
from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from inference.errors import InvalidStudy, Problem
from inference.pipeline import THREAD_SETTINGS, RunStopped, collect_garbage_seldom
from inference.version import __version__

PATH = click.Path(path_type=Path)
set_option = click.option(
    "--set",
    "changes",
    multiple=True,
    metavar="PATH=VALUE",
    help="Change the study, as in data.n=3. Repeatable.",
)
trust_option = click.option("--trust", is_flag=True, help="Allow the study's `python` file to be imported.")
cores_option = click.option(
    "--cores",
    type=click.IntRange(min=1),
    metavar="N",
    help="Processes to spread the work over.  [default: all cores]",
)


class Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except (InvalidStudy, RunStopped) as error:
            click.echo(error, err=True)
            sys.exit(2 if isinstance(error, InvalidStudy) else 1)
        except KeyboardInterrupt:
            click.echo("Interrupted. Finished work is kept: the same command carries on from it.", err=True)
            sys.exit(128 + signal.SIGINT)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="inference")
def main() -> None:
    """Estimates, intervals, tests, power and posteriors from one YAML file.

    \b
    To start:  inference new challenger
               inference run challenger.yaml

    The exit status is 0 when done, 1 if an output failed or did not converge, and 2 if the study is invalid.
    """
    os.environ.update(THREAD_SETTINGS)
    collect_garbage_seldom()
    _replace_closed_streams()


def _replace_closed_streams() -> None:
    """With the null device. Otherwise the next files opened would get their descriptors."""
    for name, mode in {"stdin": "r", "stdout": "w", "stderr": "w"}.items():
        if getattr(sys, name) is None:
            setattr(sys, name, null := Path(os.devnull).open(mode, errors="replace"))  # noqa: SIM115
            os.set_inheritable(null.fileno(), True)


@main.command()
@click.argument("studies", metavar="STUDY...", nargs=-1, required=True, type=PATH)
@click.option(
    "--results", type=PATH, default="results", show_default=True, metavar="DIR", help="Where results go."
)
@cores_option
@set_option
@click.option("--only", multiple=True, metavar="OUTPUT", help="Compute this output alone. Repeatable.")
@click.option("--budget", metavar="TIME", help="The limit on each output's work, as 5m.  [default: 30s]")
@click.option("--no-report", is_flag=True, help="Write the numbers, without plots or report.")
@click.option("--dry-run", is_flag=True, help="Say what would run and why, and run nothing.")
@click.option("--profile", metavar="NAME", help="A Snakemake profile: `slurm`, or one of your own.")
@click.option("--account", metavar="NAME", help="The SLURM account to charge.")
@click.option("--partition", metavar="NAME", help="The SLURM partition to submit to.")
@click.option("--jobs", type=int, metavar="N", help="The most jobs in a cluster's queue.  [default: 200]")
@click.option("--device", type=click.Choice(["cpu", "gpu"]), help="[default: the quicker for each output]")
@trust_option
@click.option("--quiet", "-q", is_flag=True, help="Print only errors.")
def run(studies: tuple[Path, ...], no_report: bool, dry_run: bool, **options: Any) -> None:
    """Run studies, and print their results.

    Only what has changed since the last run is computed. An interrupted run carries on where it stopped.
    """
    from inference.pipeline.running import Session, Settings

    settings, failed = Settings(report=not no_report, **options), False
    with Session(studies, settings, dry_run, is_command=True) as session:
        for planner in session.planners:
            if dry_run:
                click.echo("\n  ".join([str(planner.request.study), *planner.explain()]))
                continue
            finished = session.carry_out(planner, prints_results=not settings.quiet)
            summary = _shown(finished.folder / "summary.csv")
            if finished.has_failed:
                failed = True
                if settings.quiet:
                    click.echo(f"An output failed or did not converge: see {summary}", err=True)
            if not settings.quiet:
                if planner.left_out:
                    click.echo(f"Not asked for, and with no current result: {', '.join(planner.left_out)}")
                click.echo(f"Summary: {summary}")
                if settings.report:
                    click.echo(f"Report:  {_shown(finished.folder / 'report.html')}")
    sys.exit(int(failed))


@main.command()
@click.argument("study", type=PATH)
@set_option
@trust_option
def check(study: Path, changes: tuple[str, ...], trust: bool) -> None:
    """Validate a study and its data, and say what would run."""
    from inference.pipeline.running import read_changes
    from inference.pipeline.software import available_cores
    from inference.pipeline.survey import survey
    from inference.report.channels import outline

    found = survey(study, read_changes(changes), trust, software="", cores=available_cores())
    click.echo(f"{study} is valid.")
    for file in found.files.values():
        dropped = "".join(f"; {rows} dropped: {reason}" for reason, rows in file["dropped"].items())
        rows = "" if file["rows"] is None else f"; {file['kept']} rows used{dropped}"
        read = file["how"].rstrip(".") + rows
        click.echo(f"  {file['name']}: {file['path'] or 'in the study'}: {read}")
    if outside := found.description["outside_files"]:
        click.echo(f"  Read from outside the study's folder: {', '.join(outside)}")
    for note in found.description["notes"]:
        click.echo(f"  {note}")
    for line in outline(templates) if (templates := found.description["templates"]) else ():
        click.echo(f"  {line}")
    click.echo("It would run:")
    for (output, kind), points in Counter((task.output, task.kind) for task in found.tasks).items():
        click.echo(f"  {output}: {kind}" + (f", at {points} points" if points > 1 else ""))


def _example_names(context: click.Context, parameter: click.Parameter, start: str) -> list[str]:
    from inference.examples import examples

    return [name for name in examples() if name.startswith(start)]


@main.command()
@click.argument("example", required=False, shell_complete=_example_names)
@click.argument("folder", metavar="[DIR]", type=PATH, default=".")
def new(example: str | None, folder: Path) -> None:
    """Copy an example to start from, or list the examples."""
    from inference.examples import copy_example, examples, title

    if example is None:
        width = max(map(len, examples()))
        for name, path in examples().items():
            click.echo(f"{name:{width}}  {title(path)}")
        click.echo("\nCopy one with: inference new EXAMPLE [DIR]")
    else:
        import shlex

        study, *others = copy_example(example, folder)
        click.echo(f"Wrote {', '.join(map(str, [study, *others]))}")
        click.echo(f"Run it with: inference run {shlex.quote(str(study))}")


@main.command()
def schema() -> None:
    """Print the JSON Schema of a study, for editors."""
    from inference.outputs.registry import specs
    from inference.study.schema import json_schema

    click.echo(json.dumps(json_schema(specs()), indent=2))


@main.command()
@click.argument("results", type=PATH)
@click.option("--data", type=PATH, metavar="DIR", help="The folder that the study was in, if it has moved.")
@cores_option
@trust_option
def verify(results: Path, data: Path | None, cores: int | None, trust: bool) -> None:
    """Rerun a finished study from its record, and compare.

    RESULTS is the folder that holds provenance.json. The exit status is 1 if the results differ.
    """
    from inference.pipeline.verify import verify

    verdict = verify(results, data, cores, trust)
    click.echo("\n  ".join([f"{results}: {verdict.finding}", *verdict.details]))
    sys.exit(int(verdict.finding == "different"))


@main.command()
@click.argument("results", type=PATH, default="results")
@click.option("--dry-run", is_flag=True, help="Say how much would be removed, and remove nothing.")
@trust_option
def clean(results: Path, dry_run: bool, trust: bool) -> None:
    """Remove the stored work that a study no longer uses.

    RESULTS is one study's results folder, or the folder that holds several.  [default: results]
    """
    from inference.pipeline import clean

    problems: list[Problem] = []
    for folder in clean.folders_in(results):
        try:
            with nullcontext() if dry_run else folder.lock():
                unused = clean.unused(folder, trust)
                click.echo(f"{_shown(folder.path)}: {clean.describe(unused)}")
                if unused and not dry_run:
                    clean.remove(folder, unused)
                    click.echo("  Removed.")
        except InvalidStudy as error:
            problems += error.problems
        except OSError as error:
            problems.append(Problem(f"{error.strerror}.", "", str(error.filename or folder.path)))
    if problems:
        raise InvalidStudy(*problems)


@main.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print the script that completes commands in a shell.

    In ~/.bashrc, for example:  eval "$(inference completion bash)"
    """
    from click.shell_completion import shell_complete

    shell_complete(main, {}, "inference", "_INFERENCE_COMPLETE", f"{shell}_source")


def _shown(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
