"""The record from which a run can be repeated. It holds no environment variables or absolute paths."""

import platform
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from inference.pipeline import software
from inference.pipeline.folder import file_digest
from inference.pipeline.places import shortened
from inference.pipeline.plan import Plan
from inference.store import FORMAT
from inference.version import __version__

PACKAGES = (*software.NUMERICAL_LIBRARIES, "pydantic", "pyarrow", "matplotlib", "snakemake")


def environment() -> dict[str, Any]:
    return {
        "versions": {
            "inference": __version__,
            "python": platform.python_version(),
            **software.versions(PACKAGES),
        },
        "platform": {
            "system": platform.system(),
            "release": platform.release(),
            "machine": platform.machine(),
        },
    }


def provenance(plan: Plan, summary: Path, seconds: Mapping[str, float], devices: set[str]) -> dict[str, Any]:
    record = plan.record
    code, device = plan.software.split()
    return {
        "format": FORMAT,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        **record["owner"],
        "study": record["study"],
        "seed": record["description"]["seed"],
        "outputs": list(seconds),
        "data": record["files"],
        "file_sha256": record["digests"],
        "python_sha256": record["description"]["python_digest"],
        "python_reads": {shortened(name): sha256 for name, sha256 in record["python_reads"].items()},
        "outside_files": record["description"]["outside_files"],
        "summary_sha256": file_digest(summary),
        "code_sha256": code,
        **environment(),
        "device": {"kind": device, "names": sorted(devices)},
        "timings": {
            "run_seconds": round(time.time() - record["started"], 3),
            "output_seconds": {output: round(value, 3) for output, value in seconds.items()},
            "tasks": len(plan.tasks),
            "tasks_computed": record["computed"],
        },
    }
