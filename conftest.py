"""For the tests and the notebooks alike."""

import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import pytest

LONGEST = ("test_sweep.py", "test_compiled.py", "test_notebooks.py", "test_shipped.py", "test_dask.py")
# Each run is a process that takes seconds to start. test_parameters.py makes the other variants' runs, in one.
ONE_VARIANT = {"11": "td3-small-actor", "12": "td3-reinit-both", "13": "acn-no-selection"}
CHECKS = Path(__file__).parent / "tests/notebook_checks"


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """The notebooks write to a scratch folder, and the longest files start first so that workers end together."""
    scratch = tempfile.TemporaryDirectory(prefix="acn-")
    config.add_cleanup(scratch.cleanup)
    for item in items:
        if (cell := getattr(item, "cell", None)) and "parameters" in cell.metadata.get("tags", ()):
            cell.source += f"\n{'output_dir' if 'output_dir' in cell.source else 'results_dir'} = {scratch.name!r}"
            if variant := ONE_VARIANT.get(item.path.name[:2]):
                cell.source += f"\nvariants = {variant!r}"
    items.sort(key=lambda item: (*LONGEST, item.path.name).index(item.path.name))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector: pytest.Collector) -> Any:
    """A notebook's checks run as one more cell in nbval's kernel, so that it need not train again for them."""
    report = yield
    checks = CHECKS / f"{collector.path.stem}.py"
    if collector.path.suffix == ".ipynb" and checks.exists() and report.result:
        from nbformat.v4 import new_code_cell  # `make check-gpu` runs without it.

        cell, number = new_code_cell(checks.read_text(), execution_count=1), len(report.result)
        as_a_cell = {"cell": cell, "cell_num": number, "options": defaultdict(bool)}
        report.result.append(type(report.result[0]).from_parent(collector, name="Checks", **as_a_cell))
    return report
