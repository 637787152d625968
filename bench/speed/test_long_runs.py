"""Scaling and flat memory. They read a whole process's peak, so each runs in a fresh one."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(("name", "small"), [("scaling", "--quick"), ("stream_memory", "--pairs=20000000")])
def test_goals_are_met(size, name, small):
    command = [sys.executable, "-m", f"bench.speed.{name}", *size([], [small])]
    environment = {key: value for key, value in os.environ.items() if key != "OMP_NUM_THREADS"}
    subprocess.run(command, cwd=Path(__file__).parents[2], env=environment, check=True)
