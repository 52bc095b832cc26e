"""Snakemake as a child process. It loads while its parent plans, and stops when its parent does."""

import contextlib
import json
import logging
import os
import signal
import sys
import threading
import time
from itertools import takewhile
from pathlib import Path

from inference.pipeline import collect_garbage_seldom
from inference.pipeline.job import USER_CACHE


def main() -> None:
    from snakemake.cli import main as snakemake
    from snakemake.logging import logger

    if not (line := sys.stdin.readline()):
        os._exit(0)
    order = json.loads(line)
    log = os.open(order["log"], os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW, 0o666)
    os.dup2(log, 1)
    os.dup2(log, 2)
    if cache := os.environ.get("INFERENCE_CACHE"):
        os.environ["INFERENCE_CACHE"] = str(Path(cache).absolute())
    os.chdir(order["directory"])
    os.environ.update(order["environment"])
    # Snakemake writes to the user's cache, here and on each node, and stops if the home folder is read-only.
    os.environ[USER_CACHE] = os.environ.get("XDG_CACHE_HOME", "")
    os.environ["XDG_CACHE_HOME"] = str(Path.cwd() / ".snakemake" / "cache")
    logger.addFilter(_keep_job_error)
    signal.signal(signal.SIGINT, _interrupt_once)
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    try:
        snakemake(order["arguments"])
    except SystemExit as end:
        sys.stderr.flush()
        os._exit(1 if end.code else 0)


def _keep_job_error(record: logging.LogRecord) -> bool:
    """Saves the executor's reason beside the job's log, which is empty if the job was refused or cut off."""
    if getattr(record, "event", None) == "job_error" and (reason := getattr(record, "rule_msg", None)):
        own_log, *cluster_logs = vars(record)["log"]
        # What follows the reason is the submitted command, indented, and a stock sentence.
        lines = reason.partition("For further error details")[0].splitlines()
        lines = [
            *takewhile(lambda line: line == line.lstrip(), lines),
            *(f"See {log}" for log in cluster_logs),
        ]
        with contextlib.suppress(OSError):
            Path(own_log).parent.mkdir(exist_ok=True)
            Path(own_log).with_suffix(".error").write_text("\n".join(lines), errors="replace")
    return True


def _interrupt_once(number: int, frame: object) -> None:
    """Ctrl-C arrives directly and through the parent, and a second one would cut the clean-up short."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    raise KeyboardInterrupt


def _stop_with_parent() -> None:
    """The pipe closes when the parent wants an end, or is killed."""
    import psutil

    os.read(0, 1)
    # On this signal Snakemake cancels the jobs that it has sent to a cluster, and waits for those here.
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
    while True:
        for child in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                if "inference.pipeline.job" in child.cmdline():
                    child.kill()
        time.sleep(0.1)


if __name__ == "__main__":
    # Until there is something to stop, Ctrl-C is the parent's to answer.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    collect_garbage_seldom()
    main()
