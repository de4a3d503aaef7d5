"""From saved results to numbers, and from numbers to figures. Nothing here imports torch, Numba or MuJoCo."""

from acn_lib.analysis.comparison import Comparison, compare
from acn_lib.analysis.frame import load_runs
from acn_lib.analysis.study import load_study

__all__ = ["Comparison", "compare", "load_runs", "load_study"]
