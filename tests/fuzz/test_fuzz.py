import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("script", sorted(path.name for path in Path(__file__).parent.glob("fuzz_*.py")))
def test_damaged_input_is_read_or_refused_with_bounds_checks_on(script):
    command = [sys.executable, Path(__file__).with_name(script), "1500"]
    output = subprocess.run(
        command, env=os.environ | {"NUMBA_BOUNDSCHECK": "1"}, check=True, stdout=subprocess.PIPE
    ).stdout
    accepted, rejected = map(int, output.split())
    assert accepted > 100 and rejected > 100
