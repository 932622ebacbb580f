import subprocess
import sys
from pathlib import Path

import pytest

from tools.processes import environment

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_installs_outside_the_checkout_and_runs_the_demo(tmp_path, source):
    def python(*arguments, **options):
        return subprocess.run(
            [sys.executable, *arguments], check=True, capture_output=True, text=True, **options
        ).stdout

    if source == "wheel":
        python("-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT)
        (target,) = tmp_path.glob("*.whl")
    elif (ROOT / ".git").exists():
        target = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("this copy is not a git checkout")
    site = tmp_path / "site"
    python("-m", "pip", "install", "--no-deps", "--no-build-isolation", "--target", site, target)
    outside = {"cwd": tmp_path, "env": environment({}) | {"PYTHONPATH": str(site)}}
    assert python("-c", "import playbus; print(playbus.__file__)", **outside).startswith(str(site))
    assert (site / "playbus/py.typed").exists()
    assert "scripted" in python(site / "bin/playbus", "demo", **outside)
