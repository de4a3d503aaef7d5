"""Checkpoints, in one process. test_sweep.py kills real ones."""

import os
import shutil
from itertools import count
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from toys import small

from acn_lib.algorithm import baseline
from acn_lib.config.variants import configure
from acn_lib.errors import Diverged, UsageError
from acn_lib.experiments.execution import execute
from acn_lib.experiments.run import Options, Run
from acn_lib.experiments.spec import RunSpec
from acn_lib.results.folder import CHECKPOINT_STATE
from acn_lib.results.reading import SavedRun

CHANGES = {"replay_capacity": 130, "growth_probability": 0.5, "reinit_optimizer": True, "reinit_interval": 70}


def finish(root, variant, steps, **options):
    spec = RunSpec("Point-v0", *configure(variant, small(variant) | CHANGES), 0, steps)
    execute(spec, folder := spec.folder(root), Options(device="cpu", **options))
    return folder


def contents(folder):
    saved = SavedRun.at(folder.path)
    curve = saved.curve.drop(columns=["cpu_seconds", "wall_seconds"])
    return curve.to_csv(), saved.generations.to_csv(), (folder.path / "actor.safetensors").read_bytes()


class Killed(BaseException):
    pass


@pytest.mark.parametrize(("variant", "steps"), [("acn", 320), ("td3", 200)])
def test_a_kill_before_any_change_to_the_disk_changes_nothing(variant, steps, tmp_path, monkeypatch):
    """Files change only by renaming and deleting. The run dies before the first of those, the second, and so on."""
    monkeypatch.setattr(os, "fsync", lambda _: None)
    wanted = contents(finish(tmp_path / "whole", variant, steps))
    for fatal in count():
        root, changes = tmp_path / str(fatal), count()

        def dying(real, fatal=fatal, changes=changes):
            def call(path, *arguments, **options):
                if path.exists() and next(changes) >= fatal:
                    raise Killed
                return real(path, *arguments, **options)

            return call

        try:
            with monkeypatch.context() as patch:
                patch.setattr(Path, "replace", dying(Path.replace))
                patch.setattr(Path, "unlink", dying(Path.unlink))
                finish(root, variant, steps, checkpoint_seconds=0)
            break
        except Killed:
            assert contents(finish(root, variant, steps)) == wanted
    assert fatal > 12


@pytest.mark.parametrize("variant", ["acn", "td3"])
def test_more_steps_go_on_from_a_kept_checkpoint(variant, tmp_path):
    short = finish(tmp_path / "parts", variant, 310, keep_checkpoint=True)
    assert short.checkpoint_steps() == 320 and not short.is_done(700)
    stored = sum(path.stat().st_size for path in short.checkpoint.glob("replay-*"))
    assert stored == 130 * 8 * 4
    longer = finish(tmp_path / "parts", variant, 700)
    assert contents(longer) == contents(finish(tmp_path / "whole", variant, 700))
    assert longer.checkpoint_steps() is None


def test_segments_are_written_once_and_dropped_when_overwritten(tmp_path):
    folder = finish(tmp_path, "td3", 200, checkpoint_seconds=0, keep_checkpoint=True)
    before = {path.name: path.stat().st_ino for path in folder.checkpoint.glob("replay-*")}
    finish(tmp_path, "td3", 240, checkpoint_seconds=0, keep_checkpoint=True)
    after = {path.name: path.stat().st_ino for path in folder.checkpoint.glob("replay-*")}
    assert before.keys() - after.keys() == {"replay-60-80.f32", "replay-80-100.f32"}
    assert dict(after.items() - before.items()).keys() == {"replay-200-220.f32", "replay-220-240.f32"}


def test_a_shorter_result_stays_until_the_longer_is_complete(tmp_path, monkeypatch):
    folder = finish(tmp_path, "td3", 100)
    short = contents(folder)
    with monkeypatch.context() as patch:
        patch.setattr(Run, "_conclude", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            finish(tmp_path, "td3", 400, checkpoint_seconds=0)
    assert contents(folder) == short and folder.attempt().status == "failed"
    assert finish(tmp_path, "td3", 400).result().steps == 400


def flip_last_byte(path):
    data = path.read_bytes()
    path.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))


@pytest.mark.parametrize("pattern", ["replay-*", CHECKPOINT_STATE])
@pytest.mark.parametrize("damage", [flip_last_byte, lambda path: os.truncate(path, 40)])
def test_a_damaged_checkpoint_is_named_and_costs_no_result(pattern, damage, tmp_path):
    folder = finish(tmp_path, "acn", 160, keep_checkpoint=True)
    short = contents(folder)
    damage(next(folder.checkpoint.glob(pattern)))
    with pytest.raises(UsageError, match=r"checkpoint .* is damaged.*delete it"):
        finish(tmp_path, "acn", 320)
    assert contents(folder) == short
    shutil.rmtree(folder.checkpoint)
    assert finish(tmp_path, "acn", 320).is_done(320)


def test_a_checkpoint_from_the_future_is_refused(tmp_path):
    folder = finish(tmp_path, "td3", 20, keep_checkpoint=True)
    safetensors.numpy.save_file({"0": np.zeros(1)}, folder.checkpoint / CHECKPOINT_STATE, {"format_version": "99"})
    with pytest.raises(UsageError, match=r"format_version 99.*Upgrade"):
        finish(tmp_path, "td3", 40)


def test_tests_come_at_the_start_after_each_interval_and_at_the_end(tmp_path):
    folder = finish(tmp_path, "acn", 700)
    assert SavedRun.at(folder.path).curve.env_steps.tolist() == [160, 240, 400, 640, 720]


def test_a_resumed_run_that_diverges_before_its_next_test_publishes_the_tested_actor(tmp_path, monkeypatch):
    tested = (finish(tmp_path / "whole", "td3", 200).path / "actor.safetensors").read_bytes()
    finish(tmp_path, "td3", 260, keep_checkpoint=True)

    def diverge(*_):
        raise Diverged("it did")

    monkeypatch.setattr(baseline, "step", diverge)
    folder = finish(tmp_path, "td3", 400)
    assert SavedRun.at(folder.outcome(400)).curve.env_steps.max() == 200
    assert (folder.outcome(400) / "actor.safetensors").read_bytes() == tested


@pytest.mark.parametrize("last", ["actor.safetensors", "curve.csv", "run.json"])
def test_a_kill_while_a_longer_run_replaces_a_shorter_leaves_no_mixture_and_loses_nothing(last, tmp_path, monkeypatch):
    folder, real = finish(tmp_path, "td3", 100), Path.replace

    def dying(path, target):
        if path == folder.work / last:
            raise Killed
        return real(path, target)

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(Path, "replace", dying)
        finish(tmp_path, "td3", 400)
    assert folder.result() is None
    wanted = contents(finish(tmp_path / "whole", "td3", 400))
    monkeypatch.setattr(baseline, "start", pytest.fail)
    assert contents(finish(tmp_path, "td3", 400)) == wanted
