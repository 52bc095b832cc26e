"""The package as users install it."""

import ast
import os
import subprocess
import sys
import sysconfig
import tomllib
import venv
from importlib.metadata import packages_distributions

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

# These come with Jinja, matplotlib, uproot, Snakemake and the `slurm` extra.
BROUGHT_ALONG = {
    "markupsafe",
    "PIL",
    "fontTools",
    "awkward",
    "snakemake_interface_executor_plugins",
    "snakemake_executor_plugin_slurm",
}


def test_every_library_that_is_imported_is_a_dependency(root):
    """The wheel's test cannot tell, since it borrows the libraries of the developers' environment."""
    project = tomllib.loads((root / "pyproject.toml").read_text())["project"]
    extras = [line for extra in ("fits", "root") for line in project["optional-dependencies"][extra]]
    declared = {canonicalize_name(Requirement(line).name) for line in project["dependencies"] + extras}
    provided = {
        module
        for module, names in packages_distributions().items()
        if declared & {*map(canonicalize_name, names)}
    }
    imported = set()
    for path in (root / "inference").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported.update(alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module.partition(".")[0])
    # ArviZ is loaded only for those who ask for its objects.
    assert imported - provided - BROUGHT_ALONG - sys.stdlib_module_names <= {"inference", "arviz"}


def test_the_wheel_runs_a_study_away_from_the_checkout(root, tmp_path):
    def run(*line, **options):
        done = subprocess.run(
            line, capture_output=True, text=True, timeout=600, **{"cwd": tmp_path, **options}
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    run(sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path, cwd=root)
    (wheel,) = tmp_path.glob("*.whl")
    home = tmp_path / "environment"
    venv.create(home, symlinks=True)
    python, command = home / "bin" / "python", home / "bin" / "inference"
    clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        python,
        "install",
        "--no-deps",
        "--no-index",
        wheel,
        env=clean,
    )
    # Borrows the dependencies. Python does not read that folder's own .pth files, which name the checkout.
    (packages,) = home.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))

    found = run(
        python, "-c", "import inference, sys; print(inference.__file__, *sys.path, sep='\\n')", env=clean
    )
    assert found.startswith(str(packages / "inference"))
    assert str(root) not in found.splitlines()
    run(command, "new", "challenger", env=clean)
    said = run(command, "run", "challenger.yaml", "--only", "fit", env=clean)
    # The slope of Dalal, Fowlkes and Hoadley (1989) is -0.1156.
    assert "-0.116" in said
    assert "O-rings" in (tmp_path / "results" / "challenger" / "report.html").read_text()
