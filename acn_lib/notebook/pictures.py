"""The pictures of the teaching notebooks. They draw live objects, where `analysis` draws saved results."""

from collections.abc import Mapping, Sequence
from typing import Any

import mujoco
import numpy as np
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from acn_lib.algorithm.evolution import Individual
from acn_lib.algorithm.network import Network
from acn_lib.analysis import style
from acn_lib.config.topology import format_topology
from acn_lib.policy.actor import Policy
from acn_lib.policy.environments import make_env

BLUE, ORANGE, GREY = "#0072B2", "#D55E00", "#999999"


def fitness(populations: Mapping[str, Sequence[Individual]]) -> Figure:
    """A panel for each population, with a dot for each individual in the colour of the mutation that made it."""
    with style.styled(1.5 + 3.5 * len(populations), 1.5 + 0.17 * max(map(len, populations.values()))) as figure:
        axes = figure.subplots(1, len(populations), squeeze=False, sharex=True)[0]
        for ax, (title, population) in zip(axes, populations.items(), strict=True):
            names = [f"{one.id}: {format_topology(one.agent.actor.hidden)}" for one in population]
            origins = ["elite" if one.elite else one.mutation for one in population]
            palette = style.colours(origins, style.MUTATION_COLOURS | {"elite": "#009E73"})
            sns.scatterplot(x=[one.fitness for one in population], y=names, hue=origins, palette=palette, ax=ax)
            sns.move_legend(ax, "lower center", bbox_to_anchor=(0.5, 1), ncols=2, title=title)
            ax.set(xlabel="Fitness", ylabel="Individual: its actor")
            ax.locator_params("x", nbins=4)
    return figure


def tournaments(parents: Sequence[Individual], children: Sequence[Individual]) -> Figure:
    """Lines from each child to the two parents that it takes after, with the parents in order of fitness."""
    ranked = sorted(parents, key=lambda one: one.fitness)
    place = {one.id: rank for rank, one in enumerate(ranked)}
    with style.styled(7, 2.8) as figure:
        ax = figure.subplots()
        spots = np.linspace(0, len(parents) - 1, len(children))
        for spot, child in zip(spots, sorted(children, key=lambda one: place[one.actor_parent or 0]), strict=True):
            (actor,) = ax.plot([place[child.actor_parent or 0], spot], [1, 0], color=ORANGE)
            (critics,) = ax.plot([place[child.critic_parent or 0], spot], [1, 0], color=BLUE, ls="--", lw=0.9)
            _badge(ax, spot, 0, child.id)
        for one in ranked:
            _badge(ax, place[one.id], 1, one.id)
        ax.set(xlabel="Parents, from the least fit to the fittest", xticks=[], ylim=(-0.15, 1.15))
        ax.set_yticks([0, 1], ["children", "parents"])
        figure.legend([actor, critics], ["actor", "critics"], loc="outside right center")
    return figure


def _badge(ax: Axes, x: float, y: float, number: int) -> None:
    ax.text(x, y, f"{number:02}", ha="center", va="center", bbox={"boxstyle": "circle", "fc": "white", "ec": "0.3"})


def networks(parent: Network, grown: Mapping[str, Network]) -> Figure:
    """A dot for each node of a parent and of what it grew into. New nodes are in colour."""
    with style.styled(8, 3) as figure:
        panels = {"parent": parent, **grown}
        for ax, (title, network) in zip(figure.subplots(1, len(panels), sharey=True), panels.items(), strict=True):
            old = [*parent.sizes[:-1], *[0] * (len(network.sizes) - len(parent.sizes)), parent.sizes[-1]]
            for depth, width in enumerate(network.sizes):
                node, across = np.arange(width), min(width, 4)
                x, y = depth + (node % across - (across - 1) / 2) / 7, node // across - (width - 1) // across / 2
                ax.scatter(x, y, s=14, c=np.where(node < old[depth], GREY, ORANGE), lw=0)
            names = ["state", *map(str, network.hidden), "action"]
            ax.set_xticks(range(len(names)), names)
            ax.set(title=title, yticks=[], xlim=(-0.6, len(names) - 0.4), xlabel="Layer")
    return figure


def strobe(policy: Policy, start: int = 100, poses: int = 10, every: int = 3) -> Figure:
    """A MuJoCo body from the side at several moments of one episode. It needs no OpenGL."""
    env = make_env(str(policy.env), policy.env_kwargs)
    physics: Any = env.unwrapped
    (observation, _), colours = env.reset(seed=0), iter(sns.color_palette("flare", poses))
    with style.styled(10, 2) as figure:
        ax = figure.subplots()
        for step in range(start + poses * every):
            observation, *_ = env.step(policy(observation))
            if step >= start and (step - start) % every == 0:
                _draw_capsules(ax, physics.model, physics.data, next(colours))
        ax.axhline(0, color="0.3")
        ax.set(aspect="equal", xlabel="Distance (m)", ylabel="Height (m)")
        ax.set_title(f"{policy.env}, a pose every {every * physics.dt:.2f} s", loc="left")
    env.close()
    return figure


def _draw_capsules(ax: Axes, model: Any, data: Any, colour: Any) -> None:
    for geom in np.flatnonzero(model.geom_type == mujoco.mjtGeom.mjGEOM_CAPSULE):
        half = data.geom_xmat[geom].reshape(3, 3)[:, 2] * model.geom_size[geom, 1]
        ends = data.geom_xpos[geom] + np.array([-half, half])
        ax.plot(ends[:, 0], ends[:, 2], color=colour, lw=3, solid_capstyle="round")
