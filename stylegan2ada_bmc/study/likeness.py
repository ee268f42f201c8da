"""Whether a recipe's sweep is like for like with its paper. It is known before the first run."""

from ..config.divisors import largest_divisor
from ..config.fields import flag_of
from ..config.metrics import FULL_SAMPLES
from ..config.resolve import resolve
from ..config.settings import MACHINE_FIELDS, Settings
from ..config.shape import COLOURS, Size
from ..data.catalogue import named
from ..run.plan import Plan
from .recipes import Flags, Recipe

# Judged by what they lead to, and not by their values.
_BY_EFFECT = frozenset({"data", "resolution", "metrics", "metric_samples"})


def likeness_notes(recipe: Recipe, given: Flags, plan: Plan) -> list[str]:
    """Return what the report must say of it. `plan` is that of the recipe's last variant under the `given` flags."""
    departures = [*_of_data(recipe, plan), *_of_training(recipe, given, plan), *_of_metric(recipe, plan)]
    if departures:
        return [f"This sweep is NOT like for like with the paper: {'; '.join(departures)}."]
    if not named(str(plan.settings.data)):  # a download has a checksum
        return ["The pictures have the paper's number and size. Whether they are the same ones cannot be checked."]
    return []


def _of_data(recipe: Recipe, plan: Plan) -> list[str]:
    info, wanted = plan.info, recipe.pictures
    if (info.count, info.size, info.channels) == (wanted.count, Size.of(wanted.resolution), 3):
        return []
    size = info.width if info.width == info.height else info.size
    found = f"{info.count:,} {COLOURS[info.channels]} pictures of {size} pixels"
    return [f"it trains on {found}, and the recipe on {wanted.count:,} RGB ones of {wanted.resolution}"]


def _of_training(recipe: Recipe, given: Flags, plan: Plan) -> list[str]:
    intended = resolve(Settings(**recipe.overridden({}) | recipe.variants[-1][0]), recipe.pictures.resolution)
    if given.get("bmc_form") == "paper":  # which is closer to the paper than the recipe is
        intended = intended.derive(bmc_form="paper")
    departures = [
        f"{flag_of(name)} is not the recipe's"
        for name, value in given.items()
        if name not in MACHINE_FIELDS | _BY_EFFECT and value != getattr(intended, name)
    ]
    found, wanted = _statistics_group(plan.settings), _statistics_group(intended)
    if found != wanted and plan.settings.family == intended.family:
        departures.append(f"its batch statistics are over {found} pictures, and the recipe's over {wanted}")
    return departures


def _statistics_group(settings: Settings) -> int:
    """Return how many pictures share a minibatch-std or a batch norm. --gpus and --batch-gpu can change that."""
    if settings.family == "stylegan2":
        return largest_divisor(settings.batch_gpu, settings.mbstd)
    if settings.family == "resnet":  # it has neither
        return 1
    return settings.batch_gpu


def _of_metric(recipe: Recipe, plan: Plan) -> list[str]:
    """Return a departure unless the paper's metric is measured. Other samples or weights change its name."""
    settings = plan.settings
    measured = [request.name for request in plan.requests]
    # A plan has no request for a metric whose weights are still to come, and those will be the published ones.
    awaited = (
        recipe.metric in (settings.metrics or ())
        and settings.metric_samples in (None, FULL_SAMPLES)
        and "inception" not in dict(settings.metric_weights)
    )
    return [] if recipe.metric in measured or awaited else [f"it does not measure {recipe.metric}"]
