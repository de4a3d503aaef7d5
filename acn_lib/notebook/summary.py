"""What a sweep's runs found, at a glance. Notebooks 20 to 26 do the real analysis."""

from matplotlib.figure import Figure

from acn_lib.analysis import style
from acn_lib.experiments.plan import Plan
from acn_lib.experiments.progress import status_line
from acn_lib.experiments.sweep import so_far
from acn_lib.results.files import display_path, write_atomically


def summarise(plan: Plan) -> Figure | None:
    """Print how the runs compare and where they lie, and draw their learning curves."""
    plan = plan.renewed()
    if plan.request.dry_run:
        return None
    root, comparison = plan.request.results_dir, so_far(plan)
    for run, name in plan.names.items():
        if run.state != "done":
            print(f"{name}: unfinished, with {run.start:,} of {run.spec.steps:,} steps saved.")
        elif comparison.effects.empty:
            print(status_line(name, run.folder))
    if len(comparison.effects):
        print(comparison)
    print(f'For notebooks 20 to 26: results_dir = "{display_path(root)}"')
    if comparison.runs.empty:
        return None
    figure, path = comparison.plot(), root / "figures" / f"latest_{plan.request.experiment}.png"
    try:
        write_atomically(path, style.to_bytes(figure, "png"), shared=True)
        print(f"The figure is {display_path(path)}.")
    except OSError as error:
        print(f"The figure was not saved: {error.strerror}.")
    return figure
