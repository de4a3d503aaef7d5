"""What a sweep's runs found, at a glance. Notebooks 20 to 25 do the real analysis."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from acn_lib import display
from acn_lib.analysis import style
from acn_lib.analysis.figures import learning_curves
from acn_lib.experiments.plan import Plan
from acn_lib.results.folder import display_path, write_atomically
from acn_lib.results.reading import SavedRun

BARS = "▁▂▃▄▅▆▇█"
POINTS = 16


def summarise(plan: Plan) -> Figure | None:
    """Print each finished run's result and where it lies, and draw the learning curves."""
    runs = [SavedRun(run.folder.path, record) for run in plan.runs if (record := run.folder.result())]
    if plan.request.dry_run or not runs:
        return None
    groups: dict[str, dict[str, list[SavedRun]]] = {}
    rows: list[tuple[str, ...]] = [
        ("task", "variant", "status", "test returns", "actor", "seed", "steps", "first", "last")
    ]
    for run in runs:
        groups.setdefault(run.env, {}).setdefault(run.variant, []).append(run)
        returns = run.curve.test_return
        ends = [f"{value:,.0f}" for value in returns.iloc[[0, -1]]] if len(returns) else ["", ""]
        actor = run.record["actor_topology"] or ""
        rows.append(
            (
                run.env,
                run.variant,
                run.status,
                _sparkline(returns),
                actor,
                str(run.seed),
                f"{run.record['env_steps']:,}",
                *ends,
            )
        )
    print(_chart(runs[0].curve) + "\n\n" if len(runs) == 1 else "", display.table(rows, left=5), "\n", sep="")

    figure, path = (
        learning_curves(groups),
        plan.request.results_dir / "figures" / f"latest_{plan.request.experiment}.png",
    )
    print(f"Results: {display_path(runs[0].path if len(runs) == 1 else plan.request.results_dir / 'runs')}")
    try:
        path.parent.mkdir(exist_ok=True)
        write_atomically(path, style.to_bytes(figure, "png"), shared=True)
        print(f"Figure:  {display_path(path)}")
    except OSError as error:
        print(f"The figure was not saved: {error.strerror}.")
    return figure


def _spread(count: int) -> list[int]:
    """Up to `POINTS` places among ``count``, the first and the last included."""
    return np.linspace(0, count - 1, min(count, POINTS)).round().astype(int).tolist()


def _heights(returns: pd.Series, top: int) -> list[int]:
    return (top * (returns - returns.min()) / (returns.max() - returns.min() or 1)).round().astype(int).tolist()


def _sparkline(returns: pd.Series) -> str:
    return "".join(BARS[height] for height in _heights(returns.iloc[_spread(len(returns))], len(BARS) - 1))


def _chart(curve: pd.DataFrame) -> str:
    """One run's curve for a terminal."""
    shown = curve.iloc[_spread(len(curve))]
    columns = shown.env_steps, shown.test_return, shown.actor_topology, _heights(shown.test_return, 40)
    lines = [
        f"{steps:>10,} {value:>8,.0f}  {actor:<12} {'█' * bar}"
        for steps, value, actor, bar in zip(*columns, strict=True)
    ]
    return "\n".join([f"{'steps':>10} {'return':>8}  actor", *lines])
