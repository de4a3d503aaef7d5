"""For the tests and the notebooks alike."""

import os
import tempfile

import pytest


def pytest_configure(config: pytest.Config) -> None:
    """The analysis notebooks write to a scratch folder, and leave the tracked results as they are."""
    scratch = tempfile.TemporaryDirectory(prefix="acn-")
    config.add_cleanup(scratch.cleanup)
    os.environ["ACN_SCRATCH_DIR"] = scratch.name


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """The longest file starts first, so that parallel workers end together."""
    items.sort(key=lambda item: item.path.name != "test_sweep.py")
