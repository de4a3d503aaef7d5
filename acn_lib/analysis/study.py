"""A folder of runs as the notebooks read it: which runs a figure shows, and where its files go."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from acn_lib import display
from acn_lib.analysis import style
from acn_lib.analysis.comparison import Comparison, parse_budget
from acn_lib.analysis.frame import find_runs
from acn_lib.analysis.labels import first_readings, labels, plainest, written
from acn_lib.config import parsing
from acn_lib.errors import UsageError
from acn_lib.results.files import display_path, results_path, write_atomically
from acn_lib.results.reading import SavedRun

WITH_CONTACT = {"Ant-v5": "AntNoContact-v5", "Humanoid-v5": "HumanoidNoContact-v5"}


@dataclass(frozen=True)
class Study:
    root: Path
    runs: list[SavedRun]
    steps: int | None  # A budget at which to cut the runs.
    output: Path  # Where figures and tables go.

    def compare(self, variants: Sequence[str], baseline: str = "td3", steps: int | None = None) -> Comparison:
        """These variants' runs. Older ones are shown until the variants have newer ones, and ``about`` says so."""
        own = [run for variant in variants for run in self.runs if run.variant == variant]
        names = labels(_newest(own, baseline), with_readings=False)
        comparison = Comparison(names, plainest(baseline, names) or baseline, steps or self.steps)
        comparison.about = " ".join([*_older(list(names)), comparison.about]).strip()
        if baseline not in {run.variant for run in names if run.finished}:
            comparison.notes.append(f"There is no finished run of {baseline}, so there are no shares.")
        if left_out := sorted({run.variant for run in own if run not in names}):
            comparison.notes.append(f"Left out: runs of {', '.join(left_out)} with other readings or contact forces.")
        if others := sorted({run.variant for run in self.runs} - {*variants}):
            comparison.notes.append(f"Also in the folder, for acn_lib.compare to show: {', '.join(others)}.")
        return comparison

    def save(self, name: str, figure: Figure) -> object:
        """Write ``figures/<name>`` as PNG and PDF, and give it to the notebook to show, unless it is empty."""
        from IPython.display import Image  # Only the notebooks need it.

        if not any(ax.has_data() for ax in figure.axes):
            print(f"This folder has no runs for the figure {name}.")
            return None
        name += "_restyled" if style.is_restyled() else ""
        png = style.to_bytes(figure, "png", dpi=160)
        figure.set_layout_engine("none")  # It is laid out now, which is half the time of drawing it.
        self.write({f"figures/{name}.png": png, f"figures/{name}.pdf": style.to_bytes(figure, "pdf")})
        return Image(png, width=round(110 * figure.get_figwidth()))

    def write(self, files: Mapping[str, str | bytes]) -> None:
        """Write figures or tables, and say where. Those of runs that were cut get the budget in their names."""
        cut = f"_{display.steps(self.steps).replace(',', '')}" if self.steps else ""
        names = [Path(name).with_stem(Path(name).stem + cut) for name in files]
        for name, contents in zip(names, files.values(), strict=True):
            try:
                write_atomically(self.output / name, contents.encode() if isinstance(contents, str) else contents, True)
            except OSError as error:
                where = display_path(self.output / name)
                raise UsageError(f"Cannot write {where}: {error.strerror}. Choose another output_dir.") from None
        print(f"Wrote {', '.join(map(str, names))} in {display_path(self.output)}.")


def load_study(results_dir: object = None, steps: object = None, output_dir: object = None) -> Study:
    """Our own runs in a folder. Imported ones are for `compare` alone."""
    root = results_path(results_dir)
    runs = [run for run in find_runs(root)[0] if not run.is_imported]
    output = root if parsing.is_blank(output_dir) else results_path(output_dir)
    return Study(root, runs, parse_budget(steps, runs), output)


def _newest(runs: list[SavedRun], baseline: str) -> list[SavedRun]:
    """The runs of one set of readings, and of one Ant and one Humanoid: the newest that the baseline's rivals have."""
    finished = [run for run in runs if run.finished]
    rivals = [run for run in finished if run.variant != baseline] or finished
    evolved = [run for run in rivals if run.algorithm == "acn"] or [run for run in finished if run.algorithm == "acn"]
    are_older = bool(evolved) and all(map(first_readings, evolved))
    runs = [run for run in runs if run.algorithm != "acn" or bool(first_readings(run)) == are_older]
    tasks = {run.env for run in rivals if run in runs}
    replaced = {old if new in tasks else new for old, new in WITH_CONTACT.items() if {old, new} & tasks}
    return [run for run in runs if run.env not in replaced]


def _older(runs: Sequence[SavedRun]) -> list[str]:
    sentences = []
    if readings := next(filter(None, map(first_readings, runs)), None):
        sentences.append(f"The ACN runs are older than today's defaults: they have {written(readings)}.")
    if tasks := [task for task in WITH_CONTACT if task in {run.env for run in runs}]:
        have = "has" if len(tasks) == 1 else "have"
        sentences.append(f"{' and '.join(tasks)} {have} contact forces, which the paper's tasks did not.")
    return sentences


def figure_budget(comparison: Comparison) -> int:
    """The one budget of a figure and its claims: the stated one, or the largest at which its variants are compared."""
    compared = comparison.effects
    budgets = compared.steps[compared.low.notna()], compared.steps, comparison.runs.steps
    return comparison.steps or next((int(some.max()) for some in budgets if len(some)), 0)


def coverage(runs: pd.DataFrame) -> pd.DataFrame:
    """Seeds × steps for each variant and task."""
    cells: dict[object, dict[object, str]] = {}
    for (task, variant), own in runs.groupby(["task", "variant"], sort=False):
        counts = sorted(Counter(own.drop_duplicates("seed").steps).items(), reverse=True)
        cells.setdefault(task, {})[variant] = " + ".join(f"{n} × {display.steps(steps)}" for steps, n in counts)
    return pd.DataFrame(cells).rename_axis("variant").reset_index()
