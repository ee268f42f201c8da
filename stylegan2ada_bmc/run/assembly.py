"""Builds a plan's engine: new, from a snapshot's weights, from the run's saved state, or from its parent's."""

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ..engine.engine import Engine, Networks
from ..errors import InputError
from ..runtime.processes import Processes
from ..snapshots import Snapshot, load_snapshot
from . import inheritance, networks, state
from .continuation import how_to_fork
from .plan import Plan
from .position import Position


class Start(NamedTuple):
    engine: Engine
    position: Position
    callback_states: dict[str, Any]


def new_engine(plan: Plan, processes: Processes) -> Engine:
    weights = plan.loaded_start.take(partial(load_snapshot, plan.start_file)) if plan.start_file else None
    return _engine(plan, processes, _networks(plan, processes, weights))


def assemble(plan: Plan, run_dir: Path, processes: Processes, saved_at: int | None) -> Start:
    """`saved_at` is the image count of the state to continue from, if there is one."""
    if saved_at is not None:
        return _continued(plan, run_dir, processes, saved_at)
    if plan.parent:
        return forked(plan, processes)
    return Start(new_engine(plan, processes), Position(), {})


def forked(plan: Plan, processes: Processes) -> Start:
    assert plan.parent is not None
    common, shares = state.load_state(plan.parent.run.path, plan.parent.images)
    theirs = plan.parent.networks(plan.plugins)
    ours = _networks(plan, processes)
    # Before the controllers are made, since a new one may note where D's weights start.
    inheritance.take_discriminator(ours.D, theirs["D"], common["trainer"]["D"])
    engine = _engine(plan, processes, ours)
    inheritance.inherit(engine, plan.parent.run.settings, theirs, common["trainer"], shares)
    reached = common["position"]
    return Start(engine, Position(reached["tick"], plan.parent.images, total_seconds=reached["total_seconds"]), {})


def _continued(plan: Plan, run_dir: Path, processes: Processes, saved_at: int) -> Start:
    common, shares = state.load_state(run_dir, saved_at)
    before = common["dataset"]
    # A run with a fingerprint of its data has been checked more closely already.
    changes = [f"{name} ({before[name]}, now {now})" for name, now in vars(plan.info).items() if now != before[name]]
    if changes:
        raise InputError(
            f"{plan.settings.data} has changed since the run began, in its {', '.join(changes)}. {how_to_fork(run_dir)}"
        )
    plan.loaded_start.drop()
    engine = _engine(plan, processes, _networks(plan, processes))
    engine.load_state(common["trainer"], shares)
    return Start(engine, Position(**common["position"]), common["callbacks"])


def _networks(plan: Plan, processes: Processes, weights: Snapshot | None = None) -> Networks:
    backbone = plan.loaded_backbone.take(plan.backbone.load) if plan.backbone else None
    return networks.create(plan.settings, plan.configs, processes.device, weights, backbone)


def _engine(plan: Plan, processes: Processes, created: Networks) -> Engine:
    assert plan.dataset is not None
    return Engine(plan.present_settings, plan.info, created, plan.dataset, processes, plan.plugins)
