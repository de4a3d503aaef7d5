import signal
import sys

import pytest

import acn_lib
from acn_lib.signals import handling


def test_a_stop_during_a_lazy_import_waits_for_its_end(tmp_path, monkeypatch):
    (tmp_path / "slow.py").write_text("import signal\nsignal.raise_signal(signal.SIGINT)\nwhole = True\n")
    monkeypatch.setattr(acn_lib, "__path__", [*acn_lib.__path__, str(tmp_path)])
    monkeypatch.setattr(acn_lib, "_HOMES", {"slow": ("whole",)})
    with handling(signal.SIGINT, signal.default_int_handler), pytest.raises(KeyboardInterrupt):
        acn_lib.whole  # noqa: B018
    assert sys.modules.pop("acn_lib.slow").whole
