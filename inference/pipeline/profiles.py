"""Snakemake profiles, and the options that say where on a cluster jobs go."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from inference.errors import InvalidStudy, Problem
from inference.pipeline.software import shipped

# The variables through which `--account` and `--partition` reach the rules, by Snakemake's resource.
QUEUE_VARIABLES = {"slurm_account": "INFERENCE_ACCOUNT", "slurm_partition": "INFERENCE_PARTITION"}


@dataclass(frozen=True)
class SnakemakeProfile:
    path: Path
    settings: Mapping[str, Any]

    @classmethod
    def load(cls, name: str | None) -> "SnakemakeProfile":
        import yaml

        path = shipped("workflow") / "profiles" / "local" if not name else _find(name)
        try:
            files = [yaml.safe_load(file.read_bytes()) for file in _files(path)]
        except yaml.YAMLError as error:
            raise InvalidStudy(Problem(f"This profile is not valid YAML: {error}", "", str(path))) from None
        settings = {key: value for file in files if isinstance(file, dict) for key, value in file.items()}
        if settings.get("executor") == "slurm" and not find_spec("snakemake_executor_plugin_slurm"):
            remedy = 'Install the `slurm` extra: `pip install ".[slurm]"` in a checkout.'
            raise InvalidStudy(Problem("Snakemake's SLURM plugin is not installed.", remedy, "--profile"))
        return cls(path, settings)

    @property
    def executor(self) -> str:
        return str(self.settings.get("executor", "local"))

    @property
    def remote(self) -> bool:
        return self.executor != "local"


@dataclass(frozen=True)
class Queue:
    """The options `--account`, `--partition` and `--jobs`, which take precedence over a profile."""

    account: str | None = None
    partition: str | None = None
    jobs: int | None = None

    def check(self, profile: SnakemakeProfile) -> None:
        for name, value in vars(self).items():
            if value is not None and not (profile.remote if name == "jobs" else profile.executor == "slurm"):
                cause = "This is for a run on a SLURM cluster."
                raise InvalidStudy(Problem(cause, "Add `--profile slurm`, or leave it out.", f"--{name}"))
        if self.jobs is not None and self.jobs < 1:
            raise InvalidStudy(Problem("The queue must hold at least one job.", "", "--jobs"))
        for name, given in (("account", self.account), ("partition", self.partition)):
            if given is not None and not re.fullmatch(r"\w[\w.,:@+-]*", given):
                raise InvalidStudy(Problem(f"SLURM has no {name} named like `{given}`.", "", f"--{name}"))

    def environment(self) -> dict[str, str]:
        given = zip(QUEUE_VARIABLES.values(), (self.account, self.partition), strict=True)
        return {variable: value for variable, value in given if value}


def queue_resources() -> dict[str, str]:
    """The account and the partition, where they are set, as a rule's resources."""
    return {name: value for name, variable in QUEUE_VARIABLES.items() if (value := os.environ.get(variable))}


def _find(name: str) -> Path:
    """A profile can run code, so a bare name never means a folder here, which may be a stranger's."""
    from platformdirs import site_config_path, user_config_path

    is_path = os.sep in name or name in (".", "..") or name.endswith((".yaml", ".yml"))
    installed = [
        user_config_path("snakemake"),
        site_config_path("snakemake"),
        shipped("workflow") / "profiles",
    ]
    for folder in [Path()] if is_path else installed:
        if _files(folder / name):
            return (folder / name).resolve()
    remedy = "Give `slurm`, `local`, the name of a Snakemake profile of yours, or the path of its folder."
    if _files(Path(name)):
        remedy = f"For the folder here, write `./{name}`, and only if you trust it: a profile can run code."
    raise InvalidStudy(Problem(f"There is no profile `{name}`.", remedy, "--profile"))


def _files(profile: Path) -> list[Path]:
    if profile.suffix in (".yaml", ".yml") and profile.is_file():
        return [profile]
    return sorted([*profile.glob("config*.yaml"), *profile.glob("profile*.yaml")])
