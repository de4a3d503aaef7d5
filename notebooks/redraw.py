"""``make figures``: notebooks 20 to 26 on a folder of runs, two at a time.

Each could be given to the papermill command, but starting that seven times is a fifth of the work.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import papermill


def execute(notebook: Path) -> None:
    papermill.execute_notebook(
        notebook,
        Path("out", notebook.name),
        {"results_dir": sys.argv[1]},
        progress_bar=False,
        request_save_on_cell_execute=False,
    )


if __name__ == "__main__":
    with ProcessPoolExecutor(2) as pool:
        try:
            list(pool.map(execute, sorted(Path(__file__).parent.glob("2*.ipynb"))))
        except papermill.PapermillExecutionError as error:
            sys.exit(f"{error.ename}: {error.evalue}\nThe notebook that failed is in out.")
