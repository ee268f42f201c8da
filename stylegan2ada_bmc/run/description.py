"""A plan in words for the terminal, and as training_options.json in upstream's layout."""

import json
from pathlib import Path
from typing import Any

from ..augment import PIPELINES
from ..config.controllers import describe_controllers
from ..config.divisors import largest_divisor
from ..config.rescues import as_flags
from ..config.settings import Settings
from ..config.shape import COLOURS
from ..config.stored_run import OPTIONS_VERSION
from ..engine.control import PAPER_BUFFER_BATCHES, buffer_bytes
from ..models import DiscriminatorConfig, GeneratorConfig, stored_fields
from ..runtime.devices import total_memory
from ..snapshots.upstream_arguments import arguments_for
from ..storage.files import atomic_path
from ..storage.records import OPTIONS_FILE
from .memory import estimate_bytes
from .networks import count_parameters
from .plan import Plan


def options(plan: Plan) -> dict[str, Any]:
    """Return upstream's keys, except `run_dir`, and ours under `settings`."""
    s = plan.settings
    document: dict[str, Any] = {
        "version": OPTIONS_VERSION,
        "num_gpus": s.gpus,
        "image_snapshot_ticks": s.snap,
        "network_snapshot_ticks": s.snap,
        "metrics": list(plan.metrics),
        "random_seed": s.seed,
        "training_set_kwargs": {
            "path": s.data,
            "use_labels": s.cond,
            "max_size": plan.info.count,
            "xflip": s.mirror,
            "resolution": plan.info.resolution,
        }
        | ({"random_seed": s.seed} if s.subset else {}),
        "data_loader_kwargs": {
            "pin_memory": plan.device.type == "cuda",
            "num_workers": s.workers,
            "prefetch_factor": 2,
        },
        "G_kwargs": _network_arguments(plan.configs.G),
        "D_kwargs": _network_arguments(plan.configs.D),
        "G_opt_kwargs": {"lr": s.glr, "betas": list(s.betas), "eps": s.eps},
        "D_opt_kwargs": {"lr": s.dlr, "betas": list(s.betas), "eps": s.eps},
        "loss_kwargs": {"r1_gamma": s.gamma, "pl_weight": s.pl_weight, "style_mixing_prob": s.style_mixing},
        "total_kimg": s.kimg,
        "batch_size": s.batch,
        "batch_gpu": s.batch_gpu,
        "ema_kimg": s.ema_kimg,
        "ema_rampup": s.ema_rampup,
        "image_shape": plan.info.image_shape,
        "class_names": list(plan.dataset.class_names) if plan.dataset else [],
        "data_fingerprint": plan.fingerprint,
        "default_metric": plan.default_metric,
        "has_former_default_form": plan.has_former_default_form,
        "rescues": [rescue.model_dump() for rescue in plan.rescues],
    }
    if s.fork:
        document["parent"] = s.parent
    if s.aug == "ada":
        document["ada_target"] = s.target
    if s.aug == "fixed":
        document["augment_p"] = s.p
    if s.aug in ("ada", "fixed"):
        document["augment_kwargs"] = dict.fromkeys(PIPELINES[s.augpipe], 1)
    if s.resumes:
        document |= {"resume_pkl": s.resume, "ada_kimg": s.ada_kimg}
    if s.nobench:
        document["cudnn_benchmark"] = False
    if s.allow_tf32:
        document["allow_tf32"] = True
    if s.uses_bmc:
        document["bmc_kwargs"] = {"rho1": s.bmc_rho1, "rho2": s.bmc_rho2, "form": s.bmc_form, "limit": s.bmc_limit}
    if s.nf_lambda:
        document["nf_kwargs"] = {"lambda": s.nf_lambda, "buffer": s.nf_buffer}
    return document | {"settings": {name: value for name, value in s if name not in ("outdir", "start_from")}}


def options_text(plan: Plan, run_dir: Path) -> str:
    return json.dumps(options(plan) | {"run_dir": str(run_dir)}, indent=2) + "\n"


def write_options(plan: Plan, run_dir: Path) -> None:
    with atomic_path(run_dir / OPTIONS_FILE) as partial:
        partial.write_text(options_text(plan, run_dir))


def summary(plan: Plan) -> list[str]:
    """Return the lines that are printed before a run starts."""
    rows = {}
    if plan.parent:
        rows["Forked from"] = f"{plan.parent.run.path} at {plan.parent.images / 1000:g} kimg"
    if plan.transfer:
        rows["Starts from"] = f"\n{'':<15}".join([plan.settings.resume, *plan.transfer])
    elif plan.settings.resumes and not (plan.continues or plan.parent):
        rows["Starts from"] = f"{plan.settings.resume}, whose architecture will replace the one below"
    scored = [f"{request.name} on {request.samples} samples" for request in plan.requests]
    rows |= {
        "Data": _data(plan),
        "Networks": _networks(plan),
        "Training": _training(plan.settings),
        "Objective": _objective(plan.settings),
        "Batch": _batch(plan),
        "Augmentation": _augmentation(plan.settings),
        "Controllers": _controllers(plan),
        "Device": f"{plan.device}, {plan.backend} ops",
        "Memory": _memory(plan),
        "Metrics": ", ".join(scored or plan.metrics) or "none",
    }
    if plan.rescues:
        rows["Rescued with"] = ", then ".join(" ".join(as_flags(rescue.changes)) for rescue in plan.rescues)
    return [f"{label + ':':<15}{text}" for label, text in rows.items()]


def _data(plan: Plan) -> str:
    info = plan.info
    parts = [f"{info.count} images", str(info.size), COLOURS[info.channels]]
    if window := plan.settings.window:
        parts.append(f"window {window[0]:g} to {window[1]:g}")
    if plan.settings.mirror:
        parts.append("mirrored")
    if plan.settings.cond:
        parts.append(f"labels of width {info.label_dim}")
    return f"{plan.settings.data}: {', '.join(parts)}"


def _networks(plan: Plan) -> str:
    s = plan.settings
    G_size, D_size = map(count_parameters, plan.configs)
    text = f"{s.own_generator or 'G'} has {G_size:,} parameters, {s.own_discriminator or 'D'} has {D_size:,}"
    return f"{text}, on {plan.configs.D.backbone}" if s.backbone else text


def _training(s: Settings) -> str:
    text = f"{s.kimg:g} kimg, {s.optimizer} at {s.glr:g} (G) and {s.dlr:g} (D)"
    return f"{text}, {s.d_steps} D steps per G step" if s.d_steps > 1 else text


def _objective(s: Settings) -> str:
    penalties = {"R1": s.gamma, "R2": s.r2_gamma, "gradient penalty": s.gp_lambda, "path length": s.pl_weight}
    return ", ".join([s.own_loss or s.loss, *(f"{name} {weight:g}" for name, weight in penalties.items() if weight)])


def _batch(plan: Plan) -> str:
    s = plan.settings
    text = f"{s.batch} = {s.gpus} process(es) x {s.batch_per_process // s.batch_gpu} pass(es) x {s.batch_gpu}"
    if s.joined_passes > 1:
        text += f", joined into passes of {s.images_at_once}"
    if isinstance(plan.configs.D, DiscriminatorConfig):
        text += f", minibatch-std groups of {largest_divisor(s.batch_gpu, s.mbstd)}"
    return text


def _augmentation(s: Settings) -> str:
    if s.aug == "ada":
        return f"{s.augpipe}, adaptive with target {s.target:g}"
    if s.aug == "fixed":
        return f"{s.augpipe}, p = {s.p:g}"
    return "DiffAugment" if s.aug == "diffaugment" else "none"


def _controllers(plan: Plan) -> str:
    s = plan.settings
    text = "; ".join(describe_controllers(s)) or "none"
    if s.nf_buffer:
        paper = "" if s.nf_buffer == PAPER_BUFFER_BATCHES else f" (the paper has {PAPER_BUFFER_BATCHES})"
        mebibytes = buffer_bytes(s, plan.info, s.nf_buffer) / 2**20
        text += f"; NF keeps {s.nf_buffer} batches{paper} in {mebibytes:,.0f} MiB per process"
    return text


def _memory(plan: Plan) -> str:
    needed, present = estimate_bytes(plan) / 2**30, total_memory(plan.device) / 2**30
    text = f"about {needed:.2f} GiB of tensors per process, of {present:.0f} GiB"
    return f"{text}: if that is too much, lower --batch-gpu" if needed > 0.7 * present else text


def _network_arguments(config: Any) -> dict[str, Any]:
    if isinstance(config, GeneratorConfig | DiscriminatorConfig) and config.start_grid == (4, 4):
        return arguments_for(config, "stylegan2-ada-pytorch")
    return stored_fields(config)
