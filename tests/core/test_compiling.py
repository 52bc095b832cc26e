"""A process that compiles many models."""

import subprocess
import sys

import pytest

# In a process of its own, so that other tests keep their programs.
FITS = """
import inference
from inference.numerics import compiling

compiling.SECONDS_BETWEEN_COUNTS = 0
for power, most in enumerate([10**6] * 3 + [0], 1):
    compiling.MOST_MAPS = most
    study = {"data": {"y": [63, 65]}, "parameters": {"a": {"min": 0}}, "model": {"y": f"poisson(a^{power})"}}
    rows = inference.load(study | {"outputs": {"fit": {"kind": "estimate"}}}).compute("fit").rows
    print(rows[0]["value"] ** power, len(open("/proc/self/maps").readlines()))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="The limit on memory maps is Linux's.")
def test_it_gives_back_its_memory_maps_past_a_limit():
    printed = subprocess.run([sys.executable, "-c", FITS], capture_output=True, text=True, check=True).stdout
    means, maps = zip(*(map(float, line.split()) for line in printed.splitlines()), strict=True)
    assert means == pytest.approx([64] * 4)
    assert maps[0] < maps[2] > maps[3]
