"""The notebooks in a reader's hands: real kernels, other values, cells that run twice, and the stop button."""

from contextlib import contextmanager
from threading import Event, Thread

import nbformat
import pytest
from jobs import PATIENCE, ROOT, environment, hear_ctrl_c
from jupyter_client.manager import start_new_kernel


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


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reader")
    with reader(folder, TMPDIR=str(folder)) as run:
        yield run, folder


@pytest.fixture
def teaching(kernel):
    """Notebooks 01 to 03 share a kernel, which loads torch once. tests/notebook_checks has their default runs."""
    kernel[0]("%reset -f")
    return kernel


def with_values(number, values):
    cells = cells_of(number)
    for old, new in values.items():
        cells = changed(cells, old, new)
    return cells


def test_the_algorithm_takes_other_values_and_every_cell_twice(teaching):
    run, _ = teaching
    other = 'population_size=4, random_steps=0, training_fraction=0.02, distill_schedule="constant", distill_updates=20'
    for cell in with_values(
        "01", {"population_size=10, random_steps=2000": other, "generations = 4": "generations = 1"}
    ):
        run(cell)
        assert "True" in run(cell) or not cell.startswith("stepped")


def test_the_operators_take_other_values_and_stop_ends_the_loop(teaching):
    run, folder = teaching
    fewer = {"range(5)": "range(1)", "] * 5": "]", "range(4)": "range(1)", "RangeIndex(8": "RangeIndex(1"}
    shorter = {"test_episodes=1": "test_episodes=1, distill_updates=9", "replay, 2000": "replay, 20", "16_000": "400"}
    small = {
        '"random_steps": 2000': '"random_steps": 0, "fitness_steps": 1',
        '"test_episodes": 4': '"test_episodes": 1',
    }
    brief = {'make_env("HalfCheetah-v5", {})': 'make_env("HalfCheetah-v5", {"max_episode_steps": 50})'}
    cells = with_values("02", fewer | shorter | small | brief)
    loop = next(number for number, cell in enumerate(cells) if cell.startswith("for seed, operator"))
    for cell in cells[:loop]:
        run(cell)
        run(cell)
    endless = cells[loop].replace("400", "10**6")
    assert "Interrupted" in run(endless, stop_if=lambda: any(folder.rglob("curve.csv")))
    assert len(list(folder.rglob("seed-*"))) == 1
    for cell in [*cells[loop + 1 :], *cells[loop:], *cells[loop:]]:
        run(cell)
    assert len(list(folder.rglob("seed-*"))) == 6


def test_a_stopped_run_of_the_drone_serves_the_later_cells(teaching):
    run, folder = teaching
    cells = with_values("03", {"16_000": "1100", "8000": "1100", "episodes=100": "episodes=2", "steps=60": "steps=2"})
    training = next(number for number, cell in enumerate(cells) if cell.startswith("options"))
    for cell in cells[:training]:
        run(cell)
    endless = cells[training].replace("steps=1100", "steps=10**6, callback=lambda _: Path('tested').touch()")
    assert "Interrupted after" in run(endless, stop_if=(folder / "tested").exists)
    for cell in cells[training + 1 :]:
        run(cell)
        run(cell)
