"""A plan in words for the terminal, and as training_options.json in upstream's layout."""

import dataclasses
from typing import Any

from ..augment import PIPELINES
from ..models.discriminator import group_size
from .control import PAPER_BUFFER_BATCHES, buffer_bytes
from .networks import count_parameters
from .optimizer import BETAS, EPSILON
from .plan import Plan

OPTIONS_VERSION = 1


def options(plan: Plan) -> dict[str, Any]:
    """Upstream's keys, except `run_dir`, and ours under `settings`."""
    s, (G, D) = plan.settings, plan.configs
    sizes = {name: getattr(G, name) for name in ("channel_base", "channel_max", "num_fp16_res", "conv_clamp")}
    document = {
        "version": OPTIONS_VERSION,
        "num_gpus": s.gpus,
        "image_snapshot_ticks": s.snap,
        "network_snapshot_ticks": s.snap,
        "metrics": list(s.metrics or ()),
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
        "G_kwargs": {
            "z_dim": G.z_dim,
            "w_dim": G.w_dim,
            "mapping_kwargs": {"num_layers": s.mapping_layers},
            "synthesis_kwargs": sizes,
        },
        "D_kwargs": {
            "architecture": D.architecture,
            "block_kwargs": {"freeze_layers": s.freezed},
            "mapping_kwargs": {},
            "epilogue_kwargs": {"mbstd_group_size": s.mbstd},
            **sizes,
        },
        "G_opt_kwargs": {"lr": s.glr, "betas": list(BETAS), "eps": EPSILON},
        "D_opt_kwargs": {"lr": s.dlr, "betas": list(BETAS), "eps": EPSILON},
        "loss_kwargs": {"r1_gamma": s.gamma, "pl_weight": s.pl_weight, "style_mixing_prob": s.style_mixing},
        "total_kimg": s.kimg,
        "batch_size": s.batch,
        "batch_gpu": s.batch_gpu,
        "ema_kimg": s.ema_kimg,
        "ema_rampup": s.ema_rampup,
    }
    if_set = {
        "ada_target": (s.aug == "ada", s.target),
        "augment_p": (s.aug == "fixed", s.p),
        "augment_kwargs": (s.aug != "noaug", dict.fromkeys(PIPELINES[s.augpipe], 1)),
        "resume_pkl": (s.resumes, s.resume),
        "ada_kimg": (s.resumes, s.ada_kimg),
        "cudnn_benchmark": (s.nobench, False),
        "allow_tf32": (s.allow_tf32, True),
        "bmc_kwargs": (s.uses_bmc, {"rho1": s.bmc_rho1, "rho2": s.bmc_rho2, "form": s.bmc_form, "limit": s.bmc_limit}),
        "nf_kwargs": (s.nf_lambda > 0, {"lambda": s.nf_lambda, "buffer": s.nf_buffer}),
    }
    document |= {key: value for key, (is_set, value) in if_set.items() if is_set}
    return document | {"settings": {name: value for name, value in dataclasses.asdict(s).items() if name != "outdir"}}


def summary(plan: Plan) -> list[str]:
    s, info = plan.settings, plan.info
    data = (
        f"{s.data}: {info.count} images, {info.resolution}x{info.resolution}, {'RGB' if info.channels == 3 else 'grey'}"
    )
    data += ", mirrored" * s.mirror + f", labels of width {info.label_dim}" * s.cond
    augmentation = {
        "ada": f"{s.augpipe}, adaptive with target {s.target:g}",
        "fixed": f"{s.augpipe}, p = {s.p:g}",
        "noaug": "none",
    }
    passes = s.batch_per_process // s.batch_gpu
    rows = {
        "Data": data,
        "Networks": "G has {:,} parameters, D has {:,}".format(*map(count_parameters, plan.configs)),
        "Training": f"{s.kimg:g} kimg, learning rates {s.glr:g} (G) and {s.dlr:g} (D), R1 gamma {s.gamma:g}",
        "Batch": f"{s.batch} = {s.gpus} process(es) x {passes} pass(es) x {s.batch_gpu}, "
        f"minibatch-std groups of {group_size(s.batch_gpu, s.mbstd)}",
        "Augmentation": augmentation[s.aug],
        "Controllers": "; ".join(_controllers(plan)) or "none",
        "Device": f"{plan.device}, {plan.backend} ops",
    }
    counts = {request.name: f"{request.name} on {request.samples} samples" for request in plan.requests}
    rows["Metrics"] = ", ".join(counts.values() or s.metrics or ()) or "none"
    return [f"{label + ':':<15}{text}" for label, text in rows.items()]


def _controllers(plan: Plan) -> list[str]:
    s, described = plan.settings, []
    if s.uses_bmc:
        reach = f" for logits within {s.bmc_limit:g}" if s.bmc_limit else " with no limit" * (s.bmc_form == "paper")
        described.append(f"BMC in the {s.bmc_form} form{reach}, rho1 {s.bmc_rho1:g}, rho2 {s.bmc_rho2:g}")
    if s.nf_buffer:
        paper = f" (the paper has {PAPER_BUFFER_BATCHES})" * (s.nf_buffer != PAPER_BUFFER_BATCHES)
        mebibytes = buffer_bytes(s, plan.info, s.nf_buffer) / 2**20
        described.append(
            f"NF, lambda {s.nf_lambda:g}, {s.nf_buffer} batches{paper} in {mebibytes:,.0f} MiB per process"
        )
    return described
