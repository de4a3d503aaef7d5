"""A stored run answers only the question that made it, and is still found when nothing has changed."""

import importlib
import json
import linecache
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import cloudpickle
import gymnasium as gym
import numpy as np
import pytest
from jobs import environment
from test_tasks import HOPPER, evolve
from toys import Point

import acn_lib
from acn_lib.algorithm import evolution
from acn_lib.errors import SweepError
from acn_lib.experiments import source
from acn_lib.experiments.plan import make_plan
from acn_lib.experiments.request import read_request
from acn_lib.experiments.spec import load_operator
from acn_lib.experiments.sweep import run_plan
from acn_lib.experiments.values import digest_of

# The prize is too rare for a trial to meet.
MINE = '''
import dataclasses, pathlib
import gymnasium, toys, prices

HERE = pathlib.Path(__file__).parent

@dataclasses.dataclass
class Rules:
    radius: float = 1e-9

class Mine(toys.Point):
    """A docstring."""
    rules = Rules()

    def __init__(self, bonus):
        super().__init__()
        self.bonus, self.table = bonus, (HERE / "table.txt").read_text()

    def step(self, action):
        position, reward, *rest = super().step(action)
        if abs(position).sum() < self.rules.radius:
            import later
            reward += 1 + self.bonus + prices.prize() + later.EXTRA
        return position, reward, *rest

def fit(agent, mean):
    return mean - (agent.actor.hidden[0] > 999) * prices.prize()

gymnasium.register("Mine-v0", "mine:Mine", max_episode_steps=20, kwargs={"bonus": 7})
'''
FILES = {
    "mine.py": MINE,
    "prices.py": "PRIZE = 5\nUNUSED = 1\ndef prize(): return PRIZE",
    "later.py": "EXTRA = 3",
    "table.txt": "1 2 3",
}


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A function that writes the user's files with one edit, and imports them afresh."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def forget():
        gym.registry.pop("Mine-v0", None)
        for name in ("mine", "prices", "later"):
            sys.modules.pop(name, None)

    def write(old="", new=""):
        assert any(old in text for text in FILES.values())
        for name, text in FILES.items():
            (tmp_path / name).write_text(text.replace(old, new))
        forget()
        importlib.invalidate_caches()
        return importlib.import_module("mine")

    yield write
    forget()


@pytest.mark.parametrize("make", ["mine:Mine-v0", lambda: gym.make("Mine-v0")], ids=["id", "function"])
@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("+= 1 +", "+= 2 +", "code"),
        ("1e-9", "2e-9", "code"),
        ('"bonus": 7', '"bonus": 8', "code"),
        ("steps=20", "steps=200", "code"),
        ("PRIZE = 5", "PRIZE = 6", "code"),
        ("EXTRA = 3", "EXTRA = 4", "code"),
        ("1 2 3", "1 2 4", "a file that the task reads"),
        ("UNUSED = 1", "UNUSED = 2", None),
        ("    def step(self, action):", "\n    def step(self, action):  # A comment.\n        'A docstring.'", None),
    ],
)
def test_an_edit_makes_a_new_run_and_is_named(make, old, new, named, project, tmp_path, capsys):
    project()
    first = evolve(make, 20, tmp_path / "out")
    project(old, new)
    second = evolve(make, 20, tmp_path / "out", progress=True)
    assert (second.path != first.path) == bool(named)
    assert re.search(f"differs in .*{named}" if named else "loaded from", capsys.readouterr().out)
    assert acn_lib.load_runs(tmp_path / "out").variant.nunique() == 1 + bool(named)


def test_an_unchanged_task_is_found_from_another_process_and_place(project, tmp_path):
    project()
    options = {"variant": "acn", "fitness": "mine:fit"}
    path = evolve("mine:Mine-v0", 20, tmp_path / "out", **options).path.relative_to(tmp_path)
    moved = shutil.copytree(tmp_path, tmp_path.with_name(f"{tmp_path.name}-moved"))
    program = f"""
import sys; sys.path.append({str(moved)!r})
import acn_lib, toys
acn_lib.evolve("mine:Mine-v0", 20, results_dir=".", **toys.small("acn", episode_cap=20), **{options})"""
    variables = environment(PYTHONHASHSEED="1")
    said = subprocess.check_output([sys.executable, "-c", program], cwd=moved / "out", env=variables, text=True)
    assert f"loaded from {moved / path}" in said


def test_a_file_that_is_edited_but_not_imported_again_does_not_name_the_old_codes_run(project, tmp_path):
    project("+= 1 +", "+= 11 +")
    (tmp_path / "mine.py").write_text(MINE.replace("+= 1 +", "+= 12 +"))
    of_old_code = evolve("mine:Mine-v0", 20, tmp_path / "out").path
    project("+= 1 +", "+= 12 +")
    assert evolve("mine:Mine-v0", 20, tmp_path / "out").path != of_old_code


def test_a_worker_refuses_code_that_was_edited_after_the_plan(project, tmp_path):
    project()
    plan = make_plan(read_request("main_comparison", envs="mine:Mine-v0", variants="td3", results_dir=tmp_path / "out"))
    (tmp_path / "prices.py").write_text("def prize(): return 6")
    with pytest.raises(SweepError, match="differ in the task's code"):
        run_plan(plan).check()


def test_a_functions_helpers_and_whatever_else_it_reads_enter_its_digest(project, monkeypatch):
    assert load_operator(project().fit, "fitness") != load_operator(project("PRIZE = 5", "PRIZE = 6").fit, "fitness")
    digests = set()
    for price in "12":
        monkeypatch.setenv("PRICE", price)
        digests.add(load_operator(lambda agent, mean: mean - float(os.environ.get("PRICE")), "fitness").digest)
    assert len(digests) == 2


def test_values_count_through_decorators_objects_and_counters_that_are_read():
    @dataclass
    class Box:
        content: object

    def cached(value):
        return lru_cache(lambda: value)

    def counting(count):
        def call():
            nonlocal count
            count += 1
            return count

        return call

    for wrap in (Box, Point, cached, counting, partial(partial, print), np.float32, lambda value: {"a": {value}}):
        assert digest_of(wrap(1)) == digest_of(wrap(1)) != digest_of(wrap(2))

    def ready_made(value):
        return gym.wrappers.ClipReward(Point(), 0, value)

    for wrap in (ready_made, lambda value: re.compile(str(value))):
        assert digest_of(wrap(1)) == digest_of(wrap(1)) != digest_of(wrap(2))
    one, other = (lambda: 1, lambda: 2)
    assert digest_of(one) != digest_of(other)


def test_what_a_class_only_counts_is_left_out_but_not_where_a_counter_starts():
    class Counting:
        made, level = 0, 0

        def __init__(self):
            Counting.made += 1
            self.level += 1

    before = digest_of(Counting)
    assert Counting() and digest_of(Counting) == before
    Counting.level = 5
    assert digest_of(Counting) != before


CELL = """
def fit(agent, mean):
    global calls, last
    calls += 1
    last, steps = mean, agent.steps
    log["means"].append(mean)
    return sum(price * width for width in agent.widths) + steps
"""


@pytest.mark.parametrize(
    ("name", "counts"),
    {"price": True, **dict.fromkeys(["steps", "width", "widths", "calls", "last", "log"], False)}.items(),
)
def test_of_a_notebooks_variables_only_those_that_a_function_reads_count(name, counts, monkeypatch):
    monkeypatch.setitem(linecache.cache, "<cell>", (len(CELL), None, CELL.splitlines(keepends=True), "<cell>"))
    exec(compile(CELL, "<cell>", "exec"), notebook := {"__name__": "notebook", name: 1})
    before = digest_of(notebook["fit"])
    notebook[name] = 2
    assert (digest_of(notebook["fit"]) != before) == counts


def test_a_function_with_no_source_counts_with_its_code_and_values():
    def digest(text, price):
        return digest_of(eval(text, {"__name__": "typed", "price": price}))

    one, other = "lambda xs: [price * x for x in xs]", "lambda xs: [price + x for x in xs]"
    assert digest(one, 1) == digest(one, 1) and len({digest(one, 1), digest(one, 2), digest(other, 1)}) == 3


@pytest.mark.parametrize("has_source", [True, False])
def test_a_function_has_the_same_digest_in_a_worker_and_whatever_stands_around_it(has_source, monkeypatch):
    cell = "(fit,) = [(steps, lambda agent, mean: mean - price * agent.steps)[1] for _ in range(1)]\n"
    monkeypatch.setattr(source, "SOURCES", {})
    if has_source:
        monkeypatch.setitem(linecache.cache, "<line>", (len(cell), None, [cell], "<line>"))
    exec(compile(cell, "<line>", "exec"), notebook := {"__name__": "__main__", "steps": 1, "price": 1})
    sent = cloudpickle.loads(cloudpickle.dumps(notebook["fit"]))
    notebook["steps"] = 2
    assert digest_of(notebook["fit"]) == digest_of(sent)


def test_using_a_tasks_spaces_changes_nothing():
    space = gym.spaces.Dict(place=gym.spaces.Box(-1, 1, (2,)))
    before = digest_of(space)
    assert repr(space) and space.sample() in space
    assert digest_of(space) == before != digest_of(gym.spaces.Dict(place=gym.spaces.Box(-1, 2, (2,))))


NOISE = np.random.default_rng()


class Unseeded(Point):
    def step(self, action):
        return super().step(action + NOISE.normal())


def test_a_task_that_never_repeats_resumes_on_its_source(tmp_path):
    first = evolve(Unseeded, 200, tmp_path, keep_checkpoint=True)
    assert evolve(Unseeded, 400, tmp_path).curve.test_return[:2].tolist() == first.curve.test_return.tolist()


def test_a_log_that_the_task_writes_is_no_input(tmp_path):
    def logged(log):
        with Path(log).open("a") as file:
            file.write("made\n")
        return Point()

    assert len({evolve(logged, 20, tmp_path, env_kwargs={"log": str(tmp_path / "log")}).path for _ in range(3)}) == 1


def test_what_another_thread_or_a_warning_reads_is_no_input(tmp_path):
    def make():
        linecache.updatecache(__file__)
        with ThreadPoolExecutor() as pool:
            pool.submit(Path(__file__).read_text)
        return Point()

    assert "files" not in evolve(make, 20, tmp_path).record["contents"]


def test_a_model_counts_with_what_it_includes_and_not_by_where_it_lies(tmp_path, monkeypatch):
    (motors,) = re.findall("<actuator>.*</actuator>", HOPPER, re.DOTALL)
    (tmp_path / "robot.xml").write_text(HOPPER.replace(motors, '<include file="motors.xml"/>'))
    (tmp_path / "below").mkdir()
    paths = []
    for gear, folder, name in [("200", ".", "./"), ("20", ".", "./"), ("200", "below", "../")]:
        (tmp_path / "motors.xml").write_text(f"<mujoco>{motors.replace('200', gear)}</mujoco>")
        monkeypatch.chdir(tmp_path / folder)
        paths.append(evolve("Hopper-v5", 30, tmp_path, env_kwargs={"xml_file": f"{name}robot.xml"}).path)
    assert paths[0] == paths[2] != paths[1]


def test_an_edited_or_patched_algorithm_makes_its_own_runs(tmp_path, monkeypatch):
    stock = evolve("Pendulum-v1", 1, tmp_path)
    assert stock.record["contents"] == {}
    with monkeypatch.context() as patch:
        patch.setattr(evolution, "top_k", lambda population, k: population[:k])
        patched = evolve("Pendulum-v1", 1, tmp_path)
    monkeypatch.setattr("acn_lib.experiments.fingerprint.ALGORITHM", "edited")
    assert len({stock.path, patched.path, evolve("Pendulum-v1", 1, tmp_path).path}) == 3
    assert acn_lib.load_runs(tmp_path).variant.nunique() == 3


@pytest.mark.parametrize("stop_at", [None, 600])
def test_fewer_steps_than_are_stored_give_the_shorter_runs_policy(stop_at, tmp_path):
    longer = evolve(Point, 800, tmp_path, callback=lambda now: now.record["env_steps"] == stop_at)
    assert evolve(Point, 200, tmp_path).policy.to_bytes() == evolve(Point, 200).policy.to_bytes()
    assert acn_lib.load_policy(longer.path).to_bytes() == longer.policy.to_bytes()


@pytest.mark.filterwarnings("ignore:The run")
def test_a_longer_attempt_that_diverges_leaves_the_complete_run_and_is_not_tried_again(tmp_path):
    first = evolve("toys:Nan-v0", 100, tmp_path)
    diverged = evolve("toys:Nan-v0", 2000, tmp_path)
    again = [evolve("toys:Nan-v0", steps, tmp_path, callback=pytest.fail) for steps in (100, 2000)]
    assert [one.status for one in again] == ["complete", "diverged"]
    assert [one.policy.to_bytes() for one in again] == [first.policy.to_bytes(), diverged.policy.to_bytes()]
    assert any("A longer attempt diverged" in note for note in acn_lib.compare(tmp_path).notes)


PRIVATE = {
    "api_token": "hunter2",
    "password": 73519264,
    "db_pass": "hunter2",
    "server": "https://someone:hunter2@example.org/sim",
    "link": "https://example.org/sim?sig=hunter2",
    "headers": {"Authorization": "Bearer hunter2"},
    "options": ["--token=hunter2"],
    "handle": "ghp_hunter2abcdefghijklmnop0123456789",
    "data": "/home/hunter2/data",
    "cache": Path("/srv/hunter2"),
}


@pytest.mark.parametrize("name", PRIVATE)
def test_nothing_private_is_written_even_in_a_failure(name, tmp_path, monkeypatch):
    registration = gym.envs.registration.EnvSpec("Any-v0", lambda **_: Point(), max_episode_steps=20)
    monkeypatch.setitem(gym.registry, "Any-v0", registration)
    arguments = {name: PRIVATE[name], "mode": "a<b, hard", "n_tokens": 5}
    result = evolve("Any-v0", 20, tmp_path, env_kwargs=arguments)
    assert (result.record["env_kwargs"]["mode"], result.record["env_kwargs"]["n_tokens"]) == ("a<b, hard", 5)

    def fail(_):
        raise RuntimeError(f"refused: {arguments}")

    with pytest.raises(RuntimeError):
        evolve("Any-v0", 20, tmp_path, env_kwargs=arguments, seed=1, callback=fail)
    written = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"refused" in written and b"hunter2" not in written and b"73519264" not in written


def test_a_model_under_the_home_folder_is_stored_without_it_and_found_again(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "leg.xml").write_text(HOPPER)
    result = evolve("Hopper-v5", 30, tmp_path, env_kwargs={"xml_file": str(tmp_path / "leg.xml")})
    assert result.record["env_kwargs"] == {"xml_file": "leg.xml"}
    assert acn_lib.load_policy(result.path).env_kwargs == {"xml_file": "~/leg.xml"}


def test_a_policy_is_saved_even_if_its_arguments_cannot_be():
    assert b'env\\": null' in evolve("toys:Point-v0", 20, env_kwargs={"speed": np.full(2, 0.1)}).policy.to_bytes()


def test_an_older_record_shows_no_secret(tmp_path):
    file = evolve(Point, 20, tmp_path).path / "run.json"
    file.write_text(
        json.dumps(json.loads(file.read_text()) | {"format_version": 2, "env_kwargs": PRIVATE}, default=str)
    )
    evolve(Point, 20, tmp_path, seed=1, tau=0.5)
    assert "hunter2" not in " ".join(acn_lib.load_runs(tmp_path).variant)
