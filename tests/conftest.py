import sys
from contextlib import suppress

import pytest
import torch

with suppress(ImportError):  # `make check-gpu` runs without it.
    from hypothesis import settings

    settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
    settings.load_profile("seeded")
torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    if "matplotlib.pyplot" in sys.modules:
        sys.modules["matplotlib.pyplot"].close("all")
