import json
import os
import subprocess
from pathlib import Path

import pytest
import torch

ROOT = Path(__file__).parents[2]
DEFAULT = ROOT / "models/default"
SAMPLE = ROOT / ".tools/samples/tree.avi"
VECTORS = json.loads((ROOT / "tests/data/vectors.json").read_text())

torch.set_flush_denormal(True)


@pytest.fixture
def ground(tmp_path):
    """Runs `momentd ground --json` with its cache in the test's folder."""

    def run(*arguments, **variables):
        binary = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "release/momentd"
        environment = {**os.environ, "MOMENTD_CACHE_DIR": str(tmp_path), **variables}
        done = subprocess.run([binary, "ground", "--json", *arguments], env=environment, capture_output=True)
        return json.loads(done.stdout)

    return run
