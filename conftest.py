"""Under pytest, the analysis notebooks write to a scratch folder and leave the tracked results as they are."""

import os
import tempfile

import pytest


def pytest_configure(config: pytest.Config) -> None:
    scratch = tempfile.TemporaryDirectory(prefix="acn-")
    config.add_cleanup(scratch.cleanup)
    os.environ["ACN_SCRATCH_DIR"] = scratch.name
