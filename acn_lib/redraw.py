"""``make figures``: execute the analysis notebooks on one folder of results, side by side."""

import argparse
import logging
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import papermill

from acn_lib.results.folder import display_path, project_root, results_path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results_dir", nargs="?", help="results/desk by default")
    results, out = results_path(parser.parse_args().results_dir), project_root() / "out"
    out.mkdir(exist_ok=True)
    logging.getLogger("papermill").setLevel(logging.ERROR)

    def execute(notebook: Path) -> None:
        papermill.execute_notebook(notebook, out / notebook.name, {"results_dir": str(results)}, progress_bar=False)
        print(f"Executed {display_path(out / notebook.name)}", flush=True)

    with ThreadPoolExecutor(min(os.cpu_count() or 1, 3)) as pool:
        try:
            list(pool.map(execute, sorted(project_root().glob("notebooks/2*.ipynb"), reverse=True)))  # Longest first.
        except papermill.PapermillExecutionError as error:
            pool.shutdown(cancel_futures=True)
            sys.exit(f"{error.ename}: {error.evalue}")
    print(f"The files are in {display_path(results / 'figures')} and {display_path(results / 'tables')}.")


if __name__ == "__main__":
    main()
