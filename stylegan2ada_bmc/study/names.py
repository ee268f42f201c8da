"""Names the settings of a comparison by what differs between them."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..config.controllers import BMC_LIMITS, GAINS
from ..config.presets import PRESETS
from ..config.resolve import resolve
from ..config.settings import Settings
from .identity import PLUG_INS, shown
from .runs import Run

_MAX_PARTS, _MAX_VALUE_LENGTH = 3, 36
_CONTROLLERS = (*GAINS, PLUG_INS)
_LEADING = ("cfg", *_CONTROLLERS, "loss", "gamma", "aug")


class Name(NamedTuple):
    short: str
    differences: str  # all of them, uncut


def name_settings(runs: Sequence[Run]) -> list[Name]:
    """Return a distinct name for each setting, given one run of each. The order and the baseline play no part."""
    if len(runs) == 1:
        return [Name(runs[0].label or runs[0].name, "")]
    options = [_options_in_effect(run) for run in runs]
    has_both_tools = len({_is_ours(one) for one in options}) > 1
    names = []
    for run, own in zip(runs, options, strict=True):
        # The two tools' options have other names, so they cannot be set side by side.
        rivals = [other for other in options if other is not own and _is_ours(other) == _is_ours(own)]
        name = _name(own, rivals, _preset_of(run))
        if has_both_tools:
            tool = "ours" if _is_ours(own) else "NVIDIA"
            name = Name(f"{tool} {name.short}".strip(), name.differences)
        names.append(Name(run.label or name.short, name.differences))
    # What is left differs only in what a report does not show, such as a file's folder.
    names = _told_apart(names, [run.path.name for run in runs])
    return _told_apart(names, [str(number) for number in range(1, len(runs) + 1)])


def _is_ours(options: dict[str, Any]) -> bool:
    return "cfg" in options


def _options_in_effect(run: Run) -> dict[str, Any]:
    """Return the run's options without those of features that are switched off."""
    options = dict(run.settings)
    idle = {"own_loss"}
    if options.get("own_loss"):
        options["loss"] = options["own_loss"]
    if not options.get("resolution"):
        idle.add("fit")
    if not (options.get("bmc_rho1") or options.get("bmc_rho2")):
        idle |= {"bmc_form", "bmc_limit"}
    if options.get("bmc_form") not in BMC_LIMITS:
        idle.add("bmc_limit")
    if not options.get("nf_lambda"):
        idle.add("nf_buffer")
    if options.get("aug") != "fixed":
        idle.add("p")
    if options.get("aug") != "ada":
        idle |= {"target", "ada_kimg"}
    if options.get("aug") == "noaug":
        idle.add("augpipe")
    if options.get("resume", "noresume") != "noresume":
        idle |= {"ada_kimg", "ema_rampup"}  # resuming sets them
    return {key: value for key, value in options.items() if not (_is_ours(options) and key in idle)}


def _preset_of(run: Run) -> dict[str, Any]:
    cfg = run.settings.get("cfg")
    if cfg not in PRESETS:
        return {}
    preset = vars(resolve(Settings(cfg=cfg, data="any"), run.resolution))
    return {key: _as_stored(value) for key, value in preset.items() if key != "cfg"}


def _as_stored(value: Any) -> Any:
    return list(value) if isinstance(value, tuple) else value


def _differing_keys(own: dict[str, Any], other: dict[str, Any], preset: dict[str, Any]) -> list[str]:
    keys = own.keys() | other.keys()
    if _is_ours(own):  # what one of them lacks is switched off there, unless it is a plug-in's option
        keys = {key for key in keys if "." in key or (key in own and key in other)}
    differing = [key for key in keys if _as_stored(own.get(key)) != _as_stored(other.get(key))]
    if own.get("cfg") != other.get("cfg"):  # the preset's name stands for its values
        differing = [key for key in differing if key not in preset or _as_stored(own.get(key)) != preset[key]]
    return sorted(differing, key=_rank)


def _rank(key: str) -> tuple[int, int, str]:
    return _LEADING.index(key) if key in _LEADING else len(_LEADING), key.count("."), key


def _name(own: dict[str, Any], rivals: Sequence[dict[str, Any]], preset: dict[str, Any]) -> Name:
    against_each = [_differing_keys(own, other, preset) for other in rivals]
    differing = sorted({key for keys in against_each for key in keys}, key=_rank)
    present = [key for key in differing if own.get(key) is not None and (own[key] or key not in GAINS)]
    if not present and set(differing) & set(_CONTROLLERS):
        return Name("no controller", "no controller")
    present = present or differing
    kept = present[:_MAX_PARTS]
    for keys in against_each:
        if not set(keys) & set(kept):
            kept += [key for key in keys if key in present][:1]
    parts = [f"{_flag(key)}={_shortened(_value(own.get(key)))}" for key in present if key in kept]
    if len(kept) < len(present):
        parts.append(f"(+{len(present) - len(kept)} more)")
    return Name(" ".join(parts), " ".join(f"{_flag(key)}={_value(own.get(key))}" for key in present))


def _flag(key: str) -> str:
    return key.replace("_kwargs", "").replace("_", "-")


def _value(value: Any) -> str:
    if value is None:
        return "none"
    if isinstance(value, int | float):
        return f"{value:.12g}"
    return shown(value)


def _shortened(text: str) -> str:
    half = _MAX_VALUE_LENGTH // 2
    return text if len(text) <= _MAX_VALUE_LENGTH else f"{text[: half - 3]}...{text[-half:]}"


def _told_apart(names: Sequence[Name], marks: Sequence[str]) -> list[Name]:
    counts = Counter(name.short for name in names)
    distinct = []
    for name, mark in zip(names, marks, strict=True):
        if counts[name.short] > 1 or not name.short:
            name = Name(f"{name.short} [{mark}]".strip(), name.differences)
        distinct.append(name)
    return distinct
