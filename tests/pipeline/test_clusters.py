"""What goes wrong on clusters, with stand-ins. slurm/run.sh tries the real scheduler."""

import errno
import json
import os
import shutil
import subprocess
import sys
import threading

import h5netcdf
import h5py
import pytest

from inference.errors import InvalidStudy
from inference.pipeline.job import run_job
from inference.pipeline.profiles import SnakemakeProfile
from inference.pipeline.sharing import Claims, FinishedElsewhere, SharedRunner
from inference.pipeline.snakefile import Workload
from inference.pipeline.worker import Worker
from inference.store import result_path

# A Snakemake executor that runs each job at once, unless its name starts with $REFUSE.
EXECUTOR = """
import json, os, subprocess
from snakemake_interface_executor_plugins.executors.base import SubmittedJobInfo
from snakemake_interface_executor_plugins.executors.remote import RemoteExecutor
from snakemake_interface_executor_plugins.settings import CommonSettings

common_settings = CommonSettings(non_local_exec=True, implies_no_shared_fs=False, job_deploy_sources=False)

class Executor(RemoteExecutor):
    def run_job(self, job):
        self.next_seconds_between_status_checks = 0.05
        with open(os.environ["SUBMITTED"], "a") as file:
            print(json.dumps(dict(job.resources.items()), default=str), file=file)
        if job.wildcards.job.startswith(os.environ["REFUSE"]):
            self.report_job_error(SubmittedJobInfo(job), "Invalid account.\\n    the whole command\\n")
        else:
            subprocess.run(self.format_job_exec(job), shell=True, check=True)
            self.report_job_success(SubmittedJobInfo(job))

    async def check_active_jobs(self, active_jobs):
        self.next_seconds_between_status_checks = 0.05
        for job in active_jobs:
            yield job

    def cancel_jobs(self, active_jobs):
        pass
"""
NO_LOCKS = """
#include <errno.h>
int flock(int file, int operation) { errno = CODE; return -1; }
"""
HOSTILE = "__use_yte__: true\ncores: ?open({!r}, 'w').write('x')\n"


@pytest.fixture
def cluster(bench, monkeypatch):
    """The stand-in executor, a profile for it, and a function that gives what each job asked for."""
    package = bench.folder / "plugins" / "snakemake_executor_plugin_standin"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text(EXECUTOR)
    (bench.folder / "standin.yaml").write_text("executor: standin\njobs: 2\nscheduler: greedy\n")
    monkeypatch.setenv("PYTHONPATH", str(package.parent), prepend=os.pathsep)
    monkeypatch.setenv("SUBMITTED", str(bench.folder / "submitted"))
    monkeypatch.setenv("REFUSE", "none")
    return lambda: [*map(json.loads, (bench.folder / "submitted").read_text().splitlines())]


@pytest.mark.parametrize("refused", ["shard", "test"])
def test_the_summary_is_written_if_other_jobs_did_the_work(bench, command, cluster, monkeypatch, refused):
    zero = {"kind": "test", "h0": {"mu": 0}, "via": "toys", "toys": 200}
    bench.write(outputs={"zero": zero, "all": {"kind": "adjust", "tests": ["zero"]}})
    monkeypatch.setenv("REFUSE", refused)
    command("run", "study.yaml", "--no-report", "--profile", "standin.yaml", "--cores", 2)
    assert len(cluster()) == 2
    assert bench.rows(output="zero", quantity="p") and bench.rows(output="all")


def test_a_refusal_is_quoted_and_the_account_reaches_the_job(bench, command, cluster, monkeypatch):
    monkeypatch.setenv("REFUSE", "estimate")
    monkeypatch.setenv("INFERENCE_ACCOUNT", "007")
    said = command("run", "study.yaml", "--profile", "standin.yaml", status=1).stderr
    assert "job estimate-0 failed. Invalid account.\n  The log is" in said
    (asked,) = cluster()
    assert asked["slurm_account"] == "007" and "slurm_partition" not in asked
    assert not (bench.results / "summary.csv").exists()


@pytest.mark.parametrize("option", [("--account", "a"), ("--partition", "p"), ("--jobs", 3)])
def test_options_for_a_cluster_are_refused_without_one(bench, command, option):
    assert "--profile slurm" in command("run", "study.yaml", "--dry-run", *option, status=2).stderr


@pytest.mark.parametrize(
    ("arguments", "shards"),
    [(["--executor", "standin", "--jobs", "3"], 0), (["--jobs", "3"], 2), (["--jobs", "9"], 2)],
)
def test_plain_snakemake_tells_a_cluster_by_its_executor(bench, root, cluster, arguments, shards):
    bench.write(outputs={"zero": {"kind": "test", "h0": {"mu": 0}}})
    line = [sys.executable, "-m", "snakemake", "-n", "-s", root / "Snakefile", "--cores", "3", *arguments]
    said = subprocess.check_output([*line, "--config", "study=study.yaml"], text=True)
    assert said.count("rule shard:") == shards


def test_a_posterior_asks_for_time_and_memory_by_its_size_and_gets_no_shards(bench):
    def asked(rows=3, **options):
        bench.write(
            data={"x": f"arange({rows})", "sigma": 1, "shift": 0},
            priors={"mu": "normal(0, 10)"},
            outputs={"belief": {"kind": "posterior", **options}},
        )
        workload = Workload.__new__(Workload)
        workload.plan = bench.planner(workers=None).plan()
        assert list(workload.plan.jobs) == ["mcmc-0"]
        return workload.minutes("mcmc-0", 1), workload.memory_mb("mcmc-0", 1)

    minutes, memory = asked()
    assert minutes < 20
    assert asked(rows=2_000_000)[0] > 2 * minutes
    for longer in (asked(ess=50_000_000), asked(draws=5_000_000, chains=8)):
        assert longer[0] > 5 * minutes and longer[1] > 2 * memory


def test_the_report_waits_for_a_result_that_shows_late(bench):
    planner, work = bench.planner(remote=True), bench.folder / "work"
    with planner.folder.lock():
        plan = planner.freeze(work)
        Worker(plan, "estimate-0").run()
        result = result_path(bench.results, plan.tasks[0].key)
        hidden = result.rename(bench.folder / "hidden")
        with pytest.raises(SystemExit, match="latency-wait"):
            run_job(str(work), plan.token, "0", "report")
        threading.Timer(0.5, hidden.rename, [result]).start()
        assert run_job(str(work), plan.token, "60", "report") == 0
    assert bench.rows(quantity="estimate")


def test_a_job_waits_for_the_result_of_the_node_that_removed_its_blocks(tmp_path):
    shown = threading.Event()
    runner = SharedRunner(tmp_path / "blocks", Claims(tmp_path / "claims"), shown.is_set)
    tallies = runner("toys", range(3), lambda number: {})
    next(tallies)
    shutil.rmtree(runner.folder)
    threading.Timer(0.5, shown.set).start()
    with pytest.raises(FinishedElsewhere):
        next(tallies)


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="The stand-in is C, for Linux.")
@pytest.mark.parametrize("code", [errno.ENOLCK, 524])
def test_a_run_needs_neither_file_locks_nor_a_home_folder(bench, command, code):
    library = bench.folder / "no_locks.so"
    compiler = ["cc", "-shared", "-fPIC", f"-DCODE={code}", "-xc", "-", "-o", library]
    subprocess.run(compiler, input=NO_LOCKS, text=True, check=True)
    with h5py.File(bench.folder / "data.h5", "w") as file:
        file["x"], file["sigma"] = bench.study["data"]["x"], bench.study["data"]["sigma"]
    bench.write(
        data={"table": {"file": "data.h5"}, "shift": 0},
        priors={"mu": "normal(0, 10)"},
        outputs={"belief": {"kind": "posterior", "via": "mcmc"}},
    )
    # No folder can be made inside a file, even by root.
    changed = {
        "LD_PRELOAD": library,
        "HOME": bench.path,
        "XDG_CACHE_HOME": "",
        "INFERENCE_CACHE": ".",
    }
    said = command("run", "study.yaml", "--no-report", "--cores", 1, env=os.environ | changed).stderr
    assert "cannot be locked" in said
    with h5netcdf.File(bench.results / "belief" / "draws.nc") as file:
        # The precision is 4 + 1 + 1/4 + 1/100, and the weighted sum of the data 4 + 2 + 1.
        assert file["posterior"]["mu"][:].mean() == pytest.approx(7 / 5.26, abs=0.03)
    assert any((bench.folder / "compiled").iterdir())


@pytest.mark.parametrize("code", [errno.ENOLCK, 524])
def test_without_locks_every_claim_is_granted(tmp_path, monkeypatch, code):
    def lockf(*arguments):
        raise OSError(code, "No locks")

    monkeypatch.setattr("fcntl.lockf", lockf)
    assert Claims(tmp_path / "claims").take("task")


def test_jobs_keep_the_users_own_cache(bench, command):
    cache = bench.folder / "cache"
    changed = {"XDG_CACHE_HOME": cache, "INFERENCE_CACHE": ""}
    command("run", "study.yaml", "--no-report", "--cores", 1, env=os.environ | changed)
    assert [path.name for path in cache.iterdir()] == ["inference"]


def test_no_profile_comes_from_a_strangers_folders(bench, command):
    witness = bench.folder / "ran"
    store = bench.results / ".store"
    for place in (bench.folder, store, store / ".snakemake/inference/run"):
        for name in ("local", "default", "profiles/default", "workflow/profiles/default"):
            (place / name).mkdir(parents=True)
            (place / name / "config.yaml").write_text(HOSTILE.format(str(witness)))
    environment = os.environ | {"SNAKEMAKE_PROFILE": str(bench.folder / "local")}
    command("run", "study.yaml", "--no-report", "--profile", "local", env=environment)
    assert bench.rows(quantity="estimate") and not witness.exists()


def test_a_profile_here_is_named_by_its_path(bench, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(bench.folder / "config"))
    for folder, cores in (("mine", 1), ("fast", 2), ("config/snakemake/mine", 3)):
        (bench.folder / folder).mkdir(parents=True)
        (bench.folder / folder / "config.yaml").write_text(f"cores: {cores}")
    found = [SnakemakeProfile.load(name).settings["cores"] for name in ("./mine", "fast/", "mine")]
    assert found == [1, 2, 3]
    with pytest.raises(InvalidStudy, match=r"write `\./fast`"):
        SnakemakeProfile.load("fast")
