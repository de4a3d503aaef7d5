"""The notebooks in a reader's hands: real kernels, other values, cells that run twice, and the stop button."""

import json
from contextlib import contextmanager
from threading import Event, Thread

import nbformat
import pytest
from jobs import PATIENCE, ROOT, environment, hear_ctrl_c
from jupyter_client.manager import start_new_kernel
from synthetic import write_run, write_study

from acn_lib.config.variants import EXPERIMENTS


def cells_of(number):
    book = nbformat.read(next((ROOT / "notebooks").glob(f"{number}_*.ipynb")), 4)
    return [cell.source for cell in book.cells if cell.cell_type == "code"]


def changed(cells, old, new):
    assert any(old in cell for cell in cells)
    return [cell.replace(old, new) for cell in cells]


@contextmanager
def reader(folder, **variables):
    """A function that runs a cell as JupyterLab does, presses stop once ``stop_if`` holds, and gives the output."""
    manager, client = start_new_kernel(cwd=folder, env=environment(**variables), preexec_fn=hear_ctrl_c)

    def run(cell, stop_if=None, fails=False):
        shown, ended = [], Event()

        def note(message):
            content = message["content"]
            shown.extend(
                [content.get("text", ""), *content.get("data", ()), content.get("data", {}).get("text/plain", "")]
            )

        def press_stop():
            while stop_if and not ended.wait(0.02):
                if stop_if():
                    return manager.interrupt_kernel()
            return None

        Thread(target=press_stop).start()
        try:
            reply = client.execute_interactive(cell, allow_stdin=True, output_hook=note, timeout=PATIENCE)["content"]
        finally:
            ended.set()
        assert (reply["status"] == "error") == fails, "\n".join(reply.get("traceback", [cell]))
        return "\n".join([*shown, reply.get("evalue", "")])

    try:
        yield run
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def test_the_algorithm_learns_and_takes_other_values_and_every_cell_twice(tmp_path):
    cells = cells_of("01")
    with reader(tmp_path) as run:
        outputs = {cell: run(cell) for cell in cells}
        assert "True" in next(text for cell, text in outputs.items() if cell.startswith("stepped"))
        run('assert losses["add_layer"][-50:].mean() < losses["add_layer"][0] / 10')
        run("assert median > np.median([one.fitness for one in parents]) + 500")
        other = "population_size=20, distill_learning_rate=0.1, training_fraction=0.02"
        for cell in changed(cells, "population_size=10, distill_learning_rate=0.02", other):
            text = run(cell.replace("generations = 6", "generations = 1")) and run(cell.replace("= 6", "= 2"))
            assert "True" in text or not cell.startswith("stepped")


def test_the_operators_do_what_the_text_says_and_stop_ends_the_loop(tmp_path):
    with reader(tmp_path, TMPDIR=str(tmp_path)) as run:
        for cell in changed(cells_of("02"), "18_000", "4_500"):
            if cell.startswith("for seed, operator"):
                assert "Interrupted" in run(cell, stop_if=lambda: any(tmp_path.rglob("run.json")))
                assert len(list(tmp_path.rglob("seed-*"))) == 1
            run(cell)
            if "pivot_table" in cell or "noise.groupby" in cell or "worse" in cell:
                run(cell)
        run('layers = growth.query("operator == \'add_layer\'").groupby("treatment")["return"].median()')
        run('assert layers["no distillation"] < 0.1 * parent_return < layers["SGD 0.1, clipped (default)"]')
        run('moved = noise.groupby("treatment").action_change.median()')
        run('assert moved["safe (default)"] < moved["Gaussian, SD 0.1"] / 2 and parent_return > 3000')
        run("assert comparison.intervals.seeds.tolist() == [3]")


def test_the_drone_learns_and_a_stopped_run_serves_the_later_cells(tmp_path):
    cells, marker = cells_of("03"), tmp_path / "tested"
    training = next(cell for cell in cells if cell.startswith("options"))
    with reader(tmp_path) as run:
        for cell in cells[: cells.index(training) + 4]:
            run(cell)
        run("assert result.curve.test_return.iloc[-1] > -20 > result.curve.test_return.iloc[0]")
        run("assert np.median([np.linalg.norm(path[-1]) for path in flights]) < 0.4")
        endless = training.replace("steps=20_000", f"steps=10**6, callback=lambda _: Path({str(marker)!r}).touch()")
        assert "Interrupted after" in run(endless, stop_if=marker.exists)
        for cell in changed(cells[cells.index(training) + 1 :], "10_000", "1000"):
            run(cell)
            run(cell.replace("20_000", "2000"))


def test_a_sweep_follows_its_parameters_and_says_what_a_stop_kept(tmp_path):
    parameters, plan, sweep, summary, check = cells_of("10")
    parameters += '\nenvs, variants, results_dir, device = "toys:Point-v0", "td3", "mine", "cpu"'
    with reader(tmp_path, TOYS_DELAY="0.001") as run:
        run(parameters)
        assert "batch_size=16" in run(plan)
        run("dry_run = True")
        assert "nothing was trained" in run(sweep) and not (tmp_path / "mine").exists()
        run("dry_run, steps = False, 100")
        assert "image/png" in run(sweep)
        run("steps = 1_000_000")

        def is_under_way():
            return any(json.loads(path.read_text())["env_steps"] > 100 for path in tmp_path.rglob("work/run.json"))

        assert "Stopped" in (said := run(sweep, stop_if=is_under_way)) and ": 0 steps saved" not in said
        assert "unfinished, with" in (said := run(summary)) and f'results_dir = "{tmp_path / "mine"}"' in said
        assert "1 of 1 run unfinished" in run(check, fails=True)
        assert "resumable from" in run(plan)


def execute(cells, **parameters):
    namespace = {}
    for cell in cells:
        exec(cell, namespace)
        namespace |= parameters
    return namespace


def test_the_shares_made_by_hand_are_the_librarys(tmp_path):
    found = execute(cells_of("20"), output_dir=tmp_path)
    library = found["shares"].query("variant == 'acn' and steps == @found['budget']").set_index("task").share
    assert found["means"].share.to_dict() == pytest.approx(library.drop("all").to_dict(), rel=1e-3)
    assert found["pooled"].mean() == pytest.approx(library["all"], rel=1e-3)


def test_the_pool_made_by_hand_leaves_out_a_task_with_too_few_seeds(tmp_path):
    write_study(tmp_path, ["td3", "acn"], tasks=["Ant-v5", "Hopper-v5"])
    write_study(tmp_path, ["td3", "acn"], lambda _, name: 300 if name == "acn" else 1000, 2, ["Walker2d-v5"])
    found = execute(cells_of("20"), results_dir=tmp_path)
    assert found["means"].share["Walker2d-v5"] < 0.5
    assert found["pooled"].mean() == pytest.approx(found["shares"].query("task == 'all'").share.item(), rel=1e-3)


def test_the_controls_are_shown_once_they_have_runs(tmp_path):
    levels = {"acn-no-growth": 500}
    write_study(tmp_path, EXPERIMENTS["controls"], lambda _, name: levels.get(name, 1000), tasks=["Ant-v5"])
    found = execute(cells_of("26"), results_dir=tmp_path)
    answer = found["evolution"].answer(found["study"], found["shares"])
    assert "`acn-no-growth` reaches 50% [" in answer and "steps on 1 task." in answer
    assert (tmp_path / "figures/controls.png").exists() and "acn-no-selection" in set(found["children"].variant)


@pytest.mark.parametrize("variant", ["td3", "acn"])
def test_the_analysis_takes_a_folder_with_one_run(variant, tmp_path):
    write_run(tmp_path, "Pendulum-v1", variant)
    for number in range(20, 27):
        execute(cells_of(number), results_dir=tmp_path)
    assert (tmp_path / "figures/figure1.png").exists() and "not enough data" in (
        tmp_path / "tables/claims.md"
    ).read_text()
