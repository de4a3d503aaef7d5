"""What a sweep's runs found, at a glance. Notebooks 20 to 25 do the real analysis."""

from matplotlib.figure import Figure

from acn_lib.analysis import figures, style
from acn_lib.analysis.frame import tidy
from acn_lib.experiments.plan import Plan
from acn_lib.experiments.progress import standing
from acn_lib.results.files import display_path, write_atomically
from acn_lib.results.reading import SavedRun


def summarise(plan: Plan) -> Figure | None:
    """Print each finished run's result and where it lies, and draw the learning curves."""
    runs = [SavedRun.at(run.folder.path) for run in plan.runs if run.folder.result()]
    if plan.request.dry_run or not runs:
        return None
    for run in runs:
        print(f"{run}: {run.status}, {standing(run)}")
    root, figure = plan.request.results_dir, figures.learning_curves(tidy(runs))
    path = root / "figures" / f"latest_{plan.request.experiment}.png"
    try:
        write_atomically(path, style.to_bytes(figure, "png"), shared=True)
        print(f"Results: {display_path(root)}\nFigure:  {display_path(path)}")
    except OSError as error:
        print(f"The figure was not saved: {error.strerror}.")
    return figure
