"""The paper's Ant and Humanoid, as Gymnasium tasks. In the MuJoCo of its day, contact forces were always zero."""

import sys
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any


def register(gymnasium: Any) -> None:
    arguments = {"include_cfrc_ext_in_observation": False, "contact_cost_weight": 0}
    for robot in ("Ant", "Humanoid"):
        entry_point = gymnasium.spec(f"{robot}-v5").entry_point
        gymnasium.register(f"{robot}NoContact-v5", entry_point, max_episode_steps=1000, kwargs=arguments)


class _AfterGymnasium:
    """Finds Gymnasium as Python would, and registers the tasks once it is imported."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        spec: Any = PathFinder.find_spec(name, path) if name == "gymnasium" else None
        if spec:
            execute = spec.loader.exec_module

            def execute_and_register(module: Any) -> None:
                execute(module)
                register(module)

            spec.loader.exec_module = execute_and_register
        return spec


def register_when_imported() -> None:
    """``import acn_lib`` does this, so the ids work in either order of imports and the analysis loads no simulator."""
    if "gymnasium" in sys.modules:
        register(sys.modules["gymnasium"])
    else:
        sys.meta_path.insert(0, _AfterGymnasium())
