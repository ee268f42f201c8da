"""Trains a baseline and a grid of controllers on the same seeds, and compares them."""

import itertools
import logging
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..config.controllers import GAINS
from ..config.resolve import resolve
from ..config.settings import Settings
from ..data.catalogue import named
from ..errors import InputError
from ..run import description, launch
from ..run.divergence import Diverged
from ..run.forks import find_parent
from ..run.origin import plan_run
from ..run.plan import Plan, default_metric
from ..runtime.devices import choose_device
from ..runtime.launchers import torchrun_count
from .comparison import Comparison, compare
from .like_scores import answers_to
from .likeness import likeness_notes
from .recipes import RECIPES, Flags, Recipe
from .report import check_report_place, write_report
from .runs import read_run

log = logging.getLogger(__name__)

MAX_RUNS = 10_000


def grid(common: Flags, lists: Mapping[str, Sequence[Any]], parent: Settings | None = None) -> list[Flags]:
    """The baseline, and each distinct combination of the listed values."""
    if math.prod(map(len, lists.values())) > MAX_RUNS:
        raise InputError(f"A sweep has at most {MAX_RUNS:,} settings.")
    # A preset's or a parent's controllers would otherwise ride along with those that are being tried.
    start = baseline = dict.fromkeys(GAINS, 0.0)
    if any(name.startswith("bmc") for name in lists):
        start = {name: 0.0 for name in GAINS if not name.startswith("bmc")}
    variants = [
        baseline,
        *(start | dict(zip(lists, values, strict=True)) for values in itertools.product(*lists.values())),
    ]
    distinct: dict[str, Flags] = {}
    for variant in variants:
        distinct.setdefault(repr(vars(resolve(Settings(**common | variant), None, parent))), variant)
    if len(distinct) < 2:
        raise InputError(
            "A sweep needs a controller to try, such as --bmc-rho1=0.1,1 or --nf-lambda=0.2, or a --recipe."
        )
    return list(distinct.values())


def _check_recipe(name: str, common: Flags, lists: Mapping[str, Any]) -> None:
    preparation, data = RECIPES[name].pictures.preparation, common["data"]
    if lists:
        raise InputError(
            f"--recipe={name} chooses its own gains, so --{next(iter(lists)).replace('_', '-')} cannot go with it."
        )
    if preparation and not (named(data) or Path(data).expanduser().exists()):
        raise InputError(f"--recipe={name} needs {data}, or a --data like it: python dataset_tool.py {preparation}")


def _spelt(flags: Flags) -> str:
    return " ".join(f"--{name.replace('_', '-')}={value}" for name, value in flags.items() if value) or "the baseline"


def sweep(
    flags: Flags,
    lists: Mapping[str, Sequence[Any]],
    seeds: Sequence[int],
    recipe_name: str | None,
    dry_run: bool,
    overwrite: bool = False,
) -> int | None:
    """Return the signal that stopped the sweep, if one did.

    Repeating the call carries on: finished runs are left as they are, and the one under way continues.
    """
    if torchrun_count():
        raise InputError("A sweep starts its own processes: use --gpus instead of torchrun.")
    recipe = RECIPES.get(recipe_name or "")
    if recipe:  # one form, limit or buffer size holds for all its gains
        flags = flags | {name: values[0] for name, values in lists.items() if name not in GAINS and len(values) == 1}
        lists = {name: values for name, values in lists.items() if name not in flags}
    common = {
        "outdir": f"sweeps/{recipe_name or flags.get('cfg', 'auto')}",
        **(recipe.overridden(flags) if recipe else flags),
    }
    outdir = Path(common["outdir"]).expanduser()
    check_report_place(outdir, overwrite)
    if (start := common.pop("resume", "auto")) != "auto":
        common["start_from"] = start
    settings = {"resume" if name == "start_from" else name: value for name, value in common.items()}
    if recipe_name:
        _check_recipe(recipe_name, common, lists)
    parent = find_parent(common["fork"]).run.settings if common.get("fork") else None
    variants = [variant for variant, _ in recipe.variants] if recipe else grid(settings, lists, parent)
    # By name, so that missing weights stop the sweep now and not at its report.
    default = (default_metric(choose_device(flags.get("device", "auto"))),)
    settings["metrics"] = common.setdefault("metrics", default)
    if not settings["metrics"]:
        raise InputError("A sweep needs a metric to compare by, so --metrics cannot be none.")
    seeds = list(dict.fromkeys(seeds))
    log.info(f"{len(variants)} settings x {len(seeds)} seeds, in {common['outdir']}")
    plan = plan_run(Settings(**common | variants[-1]), dry_run=True)
    notes = []
    if recipe:
        given = {name: value for name, value in settings.items() if name in flags or name == "resume"}
        notes = likeness_notes(recipe, given, plan)
    for note in notes:
        log.info(note)
    if dry_run:
        _describe(plan, settings, variants)
        return None
    paths: dict[tuple[int, int], Path] = {}
    for number, (seed, index) in enumerate(itertools.product(seeds, range(len(variants))), 1):
        log.info(f"\nRun {number} of {len(seeds) * len(variants)}: {_spelt(variants[index])}, seed {seed}")
        try:
            ending = launch.train(Settings(**common | variants[index] | {"seed": seed, "resume": "auto"}))
        except Diverged as error:
            log.warning(str(error))
            paths[seed, index] = error.run_dir
            continue
        if ending.signal:
            log.info("The sweep has stopped. The same command carries it on.")
            return ending.signal
        paths[seed, index] = ending.directory
    log.info("")
    write_report(_comparison(paths, seeds[0], recipe, notes), outdir, overwrite)
    return None


def _describe(plan: Plan, settings: Flags, variants: Sequence[Flags]) -> None:
    for variant in variants:
        resolve(Settings(**settings | variant), plan.info.resolution, plan.parent.run.settings if plan.parent else None)
    downloads = [f"Would download {download.url} to {download.path}" for download in plan.downloads]
    listed = [f"  {_spelt(variant)}" for variant in variants]
    log.info(
        "\n".join(
            [*listed, "", "The last of them:", *description.summary(plan), *downloads, "Dry run: nothing was trained."]
        )
    )


def _comparison(
    paths: Mapping[tuple[int, int], Path], first_seed: int, recipe: Recipe | None, notes: Sequence[str]
) -> Comparison:
    runs = {key: read_run(path.resolve()) for key, path in paths.items()}
    metric = None
    if recipe and any(answers_to(result, recipe.metric) for run in runs.values() for result in run.scores):
        metric = recipe.metric
    comparison = compare(list(runs.values()), metric, paths[first_seed, 0], use_best=bool(recipe and recipe.use_best))
    if recipe:
        for setting in comparison.settings:
            index = next(index for (_, index), run in runs.items() if run is setting.runs[0])
            setting.published = recipe.variants[index][1]
        comparison.notes += [f"The paper's figures are {recipe.metric} from {recipe.source}.", *notes]
    return comparison
