import os
import subprocess
import sys

import psutil
import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks.")

# In a process of its own, since the tests' has threads.
PROGRAM = """
import os, sys, time
from inference.pipeline.forkserver import Fork, ForkServer

def main(arguments):
    order, *pipes = arguments
    for pipe in pipes:
        os.write(int(pipe), b"begun")
    if order == "tell":
        print(os.getcwd(), os.environ["LENT"], "colorsys" in sys.modules, flush=True)
    if order == "wait":
        time.sleep(600)
    if order == "crash":
        os.kill(os.getpid(), 9)
    os._exit(3)

server = ForkServer(main)
server.load(["no_such_module", "colorsys"], delay=600)
os.environ["LENT"] = "later"
print(Fork(server.address, ["tell"]).wait(), Fork(server.address, ["crash"]).wait(), flush=True)
for end in (lambda fork: fork.connection.close(), lambda fork: server.stop()):
    reading, writing = os.pipe()
    fork = Fork(server.address, ["wait"], [writing])
    os.close(writing)
    begun = os.read(reading, 5)
    end(fork)
    print(begun, os.read(reading, 5), flush=True)
"""


def test_a_fork_acts_as_its_askers_child_and_ends_with_asker_or_server(tmp_path):
    run = subprocess.run([sys.executable, "-c", PROGRAM], cwd=tmp_path, capture_output=True, timeout=120)
    expected = [f"{os.path.realpath(tmp_path)} later True", "3 -9", "b'begun' b''", "b'begun' b''"]
    assert run.stdout.decode().splitlines() == expected, run.stderr


STOPPED_IN_A_CALLBACK = """
import os, signal, time
class Dying:
    def __del__(self):
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(1)
Dying()
"""


def test_a_server_that_is_stopped_while_it_imports_ends_in_silence(tmp_path):
    (tmp_path / "slow.py").write_text(STOPPED_IN_A_CALLBACK)
    program = (
        "from inference.pipeline.forkserver import ForkServer\n"
        "server = ForkServer(print); server.load(['slow']); server.process.join(20)\n"
        "print(server.process.exitcode); server.stop()"
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    run = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, timeout=120)
    assert (run.stdout, run.stderr) == (b"0\n", b"")


def test_a_run_needs_no_standard_streams(bench, command):
    command("run", bench.path, "--no-report", preexec_fn=lambda: os.closerange(0, 3))
    assert ",mu,estimate," in (bench.results / "summary.csv").read_text()


POOLED = """
import multiprocessing, os
from concurrent.futures import ProcessPoolExecutor
assert "XDG_CACHE_HOME" not in os.environ
multiprocessing.set_start_method("spawn")
pool = ProcessPoolExecutor(1)
os.mkdir(os.path.join(os.environ["POOLS"], str(pool.submit(os.getpid).result())))
def twice(x): return 2 * x
"""


def test_a_study_starts_a_pool_as_it_would_in_a_new_process_and_it_ends_with_the_job(
    bench, command, tmp_path_factory, monkeypatch
):
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    (bench.folder / "own.py").write_text(POOLED)
    bench.write(python="own.py", model={"x": "normal(twice(mu), sigma)"})
    pools = tmp_path_factory.mktemp("pools")
    command("run", bench.path, "--no-report", "--trust", env={**os.environ, "POOLS": str(pools)})
    started = {int(path.name) for path in pools.iterdir()}
    alive = [p for p in psutil.process_iter(["status"]) if p.pid in started and p.info["status"] != "zombie"]
    assert len(started) > 1 and not alive


PRELOADING = """
import importlib, pkgutil
import inference.model
from inference.pipeline.preloading import FOR_WORKERS, specs

models = [module.name for module in pkgutil.walk_packages(inference.model.__path__, "inference.model.")]
for name in (*FOR_WORKERS, *models, *(f"inference.outputs.{kind}.run" for kind in specs())):
    importlib.import_module(name)
import jax

# JAX refuses this once it has begun to compute, and so has threads that a fork would lack.
jax.config.update("jax_num_cpu_devices", 2)
"""


def test_nothing_that_the_server_loads_starts_jax():
    run = subprocess.run([sys.executable, "-c", PRELOADING], capture_output=True, text=True, timeout=120)
    assert not run.returncode, run.stderr
