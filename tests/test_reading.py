"""Result files as people handle them."""

import json
import re
import shutil

import pandas as pd
import pytest
from synthetic import write_run

from acn_lib import UsageError, compare, load_runs
from acn_lib.results.reading import read_runs

POINTS = [(0, -4.5), (5000, 1234.567), (10_000, 2e-05)]


def only_run(folder):
    (run,), _ = read_runs([folder])
    return run


def european(text):
    return text.replace(",", ";").replace(".", ",")


def reordered(text):
    header, *rows = (",".join(line.split(",")[::-1]) for line in text.splitlines())
    return "\n".join([header, *rows[::-1]])


RESAVED = {
    "BOM and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "semicolons and decimal commas": european,
    "semicolons and points": lambda text: "sep=;\n" + text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "a typographic minus": lambda text: text.replace("-", "−"),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n,,,,,,\n\n"),
    "quotes and decimal commas": lambda text: "\n".join(f'"{row}"' for row in european(text).split()).replace(
        ";", '","'
    ),
    "capitals": lambda text: text.replace("False", "FALSE").replace("2e-05", "2.00E-05"),
    "a spare column": lambda text: text.replace("\n", ",note\n"),
    "other order": reordered,
}


@pytest.mark.parametrize("resave", RESAVED)
def test_a_resaved_table_reads_the_same(resave, tmp_path):
    path = write_run(tmp_path, variant="acn", points=POINTS)
    before = only_run(tmp_path)
    assert list(zip(before.curve.env_steps, before.curve.test_return, strict=True)) == POINTS
    assert len(before.generations)
    for file in path.glob("*.csv"):
        file.write_bytes(RESAVED[resave](file.read_text()).encode())
    after = only_run(tmp_path)
    pd.testing.assert_frame_equal(after.curve, before.curve)
    pd.testing.assert_frame_equal(after.generations, before.generations)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda text: text.replace(".", ","), "Expected 9 fields in line 2"),
        (lambda text: european(text).replace("5000;", "5.000;"), "mixes decimal marks"),
        (lambda text: european(text).replace("1234,567", "1.234,567"), "test_return is '1.234,567'"),
        (lambda text: european(text).replace("1234,567", "1.235"), "mixes decimal marks"),
        (lambda text: text.replace("1234.567", ""), "test_return is ''"),
        (lambda text: text.replace("1234.567", "nan"), "test_return is 'nan'"),
        (lambda text: text.replace("400x300", "4-Mar"), "not like 400x300"),
        (lambda text: text.replace("test_return,", "return,"), "must name test_return"),
        (lambda text: text + text.splitlines()[1], "line 5 repeats"),
        (lambda text: "\n".join(text.splitlines()[:-1]), "cut short"),
        (lambda text: re.sub(r"-?[\d.]+\.\d+|2e-05", '"4,673"', text), "may separate thousands"),
        (lambda _: "", "it is empty"),
    ],
)
def test_an_ambiguous_curve_is_refused_by_name_and_cause(spoil, cause, tmp_path):
    file = write_run(tmp_path, points=POINTS) / "curve.csv"
    file.write_text(spoil(file.read_text()))
    with pytest.raises(UsageError, match=f"seed-0/curve.csv .*{cause}"):
        only_run(tmp_path).curve  # noqa: B018


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format_version": 99}, "format_version 99.*Upgrade"), ({"seed": None}, "its seed is None")],
)
def test_a_newer_or_damaged_record_says_so(change, message, tmp_path):
    file = write_run(tmp_path) / "run.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    with pytest.raises(UsageError, match=message):
        load_runs(tmp_path)


def test_an_empty_folder_says_which_notebook_to_run(tmp_path):
    with pytest.raises(UsageError, match="10_run_main_comparison"):
        load_runs(tmp_path / "nothing")


def test_runs_copied_together_count_once_and_the_longest_wins(tmp_path):
    shorter = write_run(tmp_path / "laptop", seed=0, points=[*POINTS[:2], (7000, 3)])
    write_run(tmp_path / "laptop", seed=1, status="running")
    longer = write_run(tmp_path / "cluster" / "paper", seed=0, points=POINTS)
    other = write_run(tmp_path / "cluster" / "paper", seed=1)
    shutil.copytree(other, other / ".ipynb_checkpoints")
    runs, copies = read_runs([tmp_path, tmp_path / "cluster"])
    assert [run.path for run in runs] == [longer, other] and [run.path for run in copies] == [shorter]


def test_a_run_that_was_made_again_with_other_numbers_is_shown_too(tmp_path):
    for machine, value in {"a": 10, "b": 900, "c": 900, "d": 50}.items():
        write_run(tmp_path / machine, points=[(0, 0), (100, value)])
    found = load_runs(tmp_path).query("env_steps == 100")[["variant", "test_return"]]
    assert sorted(found.to_numpy().tolist()) == [["td3", 10], ["td3-rerun-1", 900], ["td3-rerun-2", 50]]


@pytest.mark.parametrize("lost", [1, 20])
def test_a_table_of_generations_that_is_cut_short_is_refused(lost, tmp_path):
    file = write_run(tmp_path, variant="acn", points=POINTS) / "generations.csv"
    file.write_text("\n".join(file.read_text().splitlines()[:-lost]))
    with pytest.raises(UsageError, match=r"generations.csv is cut short"):
        only_run(tmp_path).generations  # noqa: B018


def test_a_grids_label_is_a_baseline_however_its_number_is_typed(tmp_path):
    for fraction in (0.25, 0.5, 1):
        write_run(tmp_path, variant="acn", overrides={"training_fraction": fraction})
    assert compare(tmp_path, baseline="ACN (training_fraction = 1)").baseline == "acn (training_fraction=1.0)"
    assert compare(tmp_path, baseline="acn (training_fraction=0.5)").baseline == "acn (training_fraction=0.5)"
