"""Real interruptions of the real command. Each ends with the bytes of an undisturbed run."""

import os
import shlex
import shutil
import signal
import subprocess
import sys

import psutil
import pytest

LONG = {
    "data": {"n_on": 12, "n_off": 40},
    "parameters": {"s": {"min": 0}, "b": {"min": 0}},
    "model": {"n_on": "poisson(s + b)", "n_off": "poisson(b / 0.15)"},
    "outputs": {"seen": {"kind": "test", "h0": {"s": 0}, "via": "toys", "toys": 2_000_000}},
}


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_long_test_survives_every_interruption_and_any_number_of_cores(bench, command):
    bench.write(**LONG)
    command("run", "study.yaml", "--no-report", "--cores", 1, "--results", "undisturbed")
    bench.run_here(changes={"outputs.seen.toys": 100})
    last_good = bench.published()

    checkpoints = {}
    for send, number, status in [
        (os.killpg, signal.SIGINT, 130),
        (os.killpg, signal.SIGKILL, -9),
        (os.kill, signal.SIGKILL, -9),
    ]:
        run = bench.start("--cores", "1")
        bench.wait_until(lambda known=checkpoints: len(bench.blocks()) > len(known), run)
        family = psutil.Process(run.pid).children(recursive=True)
        send(run.pid, number)
        errors = run.communicate()[1]
        psutil.wait_procs([process for process in family if is_running(process)], timeout=5)
        assert run.returncode == status
        assert "Traceback" not in errors
        assert not any(map(is_running, family))
        assert bench.published() == last_good
        assert {path: path.stat().st_mtime_ns for path in checkpoints} == checkpoints
        checkpoints = {path: path.stat().st_mtime_ns for path in bench.blocks()}

    first = bench.start("--cores", "2")
    bench.wait_until(lambda: len(bench.blocks()) > len(checkpoints), first)
    os.killpg(first.pid, signal.SIGSTOP)
    second = bench.start()
    assert "Waiting for another run" in second.stderr.readline()
    os.killpg(first.pid, signal.SIGCONT)
    assert (first.wait(), second.wait()) == (0, 0)
    assert bench.summary() == (bench.folder / "undisturbed" / "study" / "summary.csv").read_bytes()
    assert not bench.blocks()


def test_a_full_disk_keeps_the_last_results_and_the_same_command_carries_on(bench):
    apart = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    (bench.folder / "results").mkdir()
    mount = "mount -t tmpfs -o size=2m tmpfs results"
    if not shutil.which("unshare") or subprocess.run([*apart, mount], capture_output=True).returncode:
        pytest.skip("This machine does not let a test mount a small disk.")
    run = f"{shlex.quote(sys.executable)} -P -m inference run study.yaml --no-report --cores 1"
    sweep = f"{run} --set 'sweep.data.shift={{from: 0, to: 1, steps: 60}}'"
    script = f"""
        {mount} && {run} && cp results/study/summary.csv first.csv || exit
        cat /dev/zero > results/filler 2> /dev/null
        {sweep} 2> at-once.txt; echo $? >> statuses
        truncate -s -120K results/filler
        {sweep} 2> midway.txt; echo $? >> statuses
        cp results/study/summary.csv kept.csv
        rm results/filler
        {sweep} && cp results/study/summary.csv results/study/provenance.json .
    """
    done = subprocess.run([*apart, script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

    def text(name):
        return (bench.folder / name).read_text()

    assert text("statuses").split() == ["1", "1"]
    for message in map(text, ("at-once.txt", "midway.txt")):
        assert "No space left" in message or "disk is full" in message
        assert "Traceback" not in message
    assert text("kept.csv") == text("first.csv")
    assert '"tasks_computed": 60' not in text("provenance.json")
    bench.run_here(changes={"sweep.data.shift": {"from": 0, "to": 1, "steps": 60}})
    assert bench.summary() == (bench.folder / "summary.csv").read_bytes()


def test_a_task_that_kills_its_process_spares_the_rest_of_its_pack(bench, command):
    (bench.folder / "own.py").write_text(
        "import os, sys\n"
        "def fatal(x):\n"
        "    if 'inference.pipeline.supervisor' in sys.modules:\n"
        "        os.kill(os.getpid(), 9)\n"
        "    return x\n"
    )
    bench.write(python="own.py", sweep={"model.x": ["normal(fatal(mu), sigma)", "normal(mu, sigma)"]})
    command("run", "study.yaml", "--no-report", "--cores", 1, "--trust", status=1)
    assert "SIGKILL" in bench.rows(status="failed")[0]["note"]
    assert bench.rows(quantity="estimate", status="ok")
    assert len(bench.planner(trust=True).pending) == 1
