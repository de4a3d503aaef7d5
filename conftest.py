"""For the tests and the notebooks alike."""

import tempfile

import pytest

LONGEST = ("test_sweep.py", "test_notebooks.py")


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """The notebooks write to a scratch folder, and the longest files start first so that workers end together."""
    scratch = tempfile.TemporaryDirectory(prefix="acn-")
    config.add_cleanup(scratch.cleanup)
    for cell in filter(None, (getattr(item, "cell", None) for item in items)):
        if "parameters" in cell.metadata.get("tags", ()):
            cell.source += f"\n{'output_dir' if 'output_dir' in cell.source else 'results_dir'} = {scratch.name!r}"
    items.sort(key=lambda item: item.path.name not in LONGEST)
