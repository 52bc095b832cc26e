"""The studies, commands and Python of the pages on running. slurm/run.sh runs the cluster's command."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("page", ["commands.md", "results.md", "sweeps-and-clusters.md"])
def test_a_page_runs_from_top_to_bottom(root, bench, page):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment, names = os.environ | {"PATH": path, "CHECKOUT": str(root)}, {}
    blocks = re.findall(r"^```(yaml|sh|python)\n(.*?)^```", (root / "docs" / page).read_text(), re.M | re.S)
    assert blocks
    for language, text in blocks:
        if language == "yaml":
            Path(text.splitlines()[0].removeprefix("# ")).write_text(text)
        elif language == "sh":
            done = subprocess.run(["sh", "-ec", text], env=environment, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr
        else:
            exec(text, names)
