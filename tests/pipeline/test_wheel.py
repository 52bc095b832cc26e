"""The package as users install it."""

import os
import subprocess
import sys
import sysconfig
import venv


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
