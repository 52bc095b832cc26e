"""Input past a limit is refused before it takes memory or time: a child process has little of either."""

import json
import os
import subprocess
import sys

import pytest

STUDY = "parameters: {mu: }\nmodel:\n  y: normal(mu, 1)\noutputs: {fit: {kind: estimate}}\n"
VALID = STUDY + "data: {y: 1}\n"
GRID = "{from: 1, to: 2, steps: 1000}"
INPUTS = {
    "5 MB": VALID + "#" * 5_000_000,
    "nested": "a: " + "[" * 1_000_000,
    "levels deep": "a0: &a0 1\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}]\n" for i in range(100)),
    "aliases expand": "a0: &a0 [1, 1]\n"
    + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(20)),
    "20,000 keys": "".join(f"k{i}: 1\n" for i in range(100_000)),
    "characters": STUDY + "data: {y: " + "1+" * 100_000 + "1}",
    "definitions inside": VALID
    + "define:\n  d0: mu\n"
    + "".join(f"  d{i + 1}: d{i} + d{i}\n" for i in range(3000)),
    "1,000,000,000 points": VALID + f"sweep: {{data.y: {GRID}, seed: {GRID}, parameters.mu.max: {GRID}}}",
    "steps": VALID + "sweep: {data.y: {from: 1, to: 2, steps: 1e12}}",
    "1e+12 values": STUDY + "data: {y: arange(1e12)}",
    "1e+10 values": STUDY + "data: {x: arange(1e5), y: 'x[:, None] * x'}",
    "`bins`": STUDY + "data: {y: {histogram: 1, bins: 1e12, range: [0, 2]}}",
    "planned": STUDY + "data: {y: {planned: 1e12}}",
    "size": VALID.replace("mu: }", "mu: {size: 1e12}}"),
    "labels of up to": STUDY + "data: {y: 1, g: [" + "a b, " * 2000 + "b" * 1_000_000 + "]}",
}
CHILD = """
import json, resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
from inference.errors import InvalidStudy
from inference.study.load import load_points
for path in sys.argv[1:]:
    try:
        load_points(path)
        print(json.dumps("accepted"))
    except InvalidStudy as error:
        print(json.dumps(str(error)))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on memory")
def test_refusals_under_a_cap_on_memory(write):
    paths = [write(text, f"{number}.yaml") for number, text in enumerate(INPUTS.values())]
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
    lines = subprocess.check_output(
        [sys.executable, "-c", CHILD, *paths], text=True, env=environment
    ).splitlines()
    for says, line in zip(INPUTS, lines, strict=True):
        assert says in json.loads(line)


def test_a_long_chain_of_extends(write, refusal):
    for number in range(30):
        path = write(f"extends: {number - 1}.yaml", f"{number}.yaml")
    assert "20 files deep" in str(refusal(path))


def test_a_dict_that_holds_itself(base, refusal):
    base["data"]["again"] = base
    assert "nested" in str(refusal(base))
