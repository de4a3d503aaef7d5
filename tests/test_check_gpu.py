"""The GPU check's report must not flatter."""

import pytest

from benchmarks import check_gpu
from benchmarks.check_gpu import Report


@pytest.fixture(autouse=True)
def _own_path(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", "")  # The check extends it.


def test_a_sweep_without_papermill_is_skipped_and_the_check_does_not_pass(monkeypatch, capsys):
    monkeypatch.setattr(check_gpu, "find_spec", lambda name: name != "papermill")
    assert check_gpu.main(["--device", "cpu", "--only", "sweep"]) == 3
    said = capsys.readouterr().out
    assert "## sweep: skipped\n\nIt needs papermill." in said
    assert "passed" not in said and "benchmark" not in said


def test_each_part_reports_before_the_next_starts_and_a_crash_stops_no_other(monkeypatch, capsys):
    before_sweep = []

    def crash(_):
        raise OSError("no space left")

    def sweep(_):
        before_sweep.append(capsys.readouterr().out)
        return Report("passed", "")

    monkeypatch.setattr(check_gpu, "benchmark", crash)
    monkeypatch.setattr(check_gpu, "sweep", sweep)
    assert check_gpu.main(["--device", "cpu"]) == 1
    assert "## tests: skipped" in before_sweep[0] and "## benchmark: failed" in before_sweep[0]
    assert "no space left" in before_sweep[0]
    assert capsys.readouterr().out.endswith("tests skipped, benchmark failed, sweep passed\n")


def test_the_check_passes_when_the_chosen_parts_do(monkeypatch):
    monkeypatch.setattr(check_gpu, "benchmark", lambda _: check_gpu.python("-c", "pass"))
    assert check_gpu.main(["--device", "cpu", "--only", "benchmark"]) == 0


@pytest.mark.parametrize(("body", "outcome"), [("pass", "passed"), ("pytest.skip()", "skipped"), ("1 / 0", "failed")])
def test_cuda_tests_count_as_passed_only_if_all_of_them_ran(body, outcome, monkeypatch, tmp_path):
    (tmp_path / "tests").mkdir()
    (tmp_path / "tests" / "test_cuda.py").write_text(f"import pytest\ndef test_a(): pass\ndef test_b(): {body}\n")
    monkeypatch.setattr(check_gpu, "ROOT", tmp_path)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")  # They take seconds to import.
    assert check_gpu.tests("cuda:0").outcome == outcome
