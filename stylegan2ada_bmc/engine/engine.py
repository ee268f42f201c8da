"""The state of training, and one iteration of it."""

import gc
import logging
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from ..augment import PIPELINES, AdaptiveProbability, AugmentPipe, DiffAugment
from ..config.joining import joinable
from ..config.settings import Settings
from ..config.shape import DatasetInfo
from ..loss import PathLengthPenalty
from ..models import Configs
from ..ops import pixels, reusing_weights
from ..runtime.processes import Processes
from .capture import Recorder
from .control import create_controllers
from .graphs import Effects, Graphs, Logged, Work
from .loss_scale import LossScale
from .optimizer import Optimizer
from .phases import Objectives, Pass, Phase
from .plugins import Plugins
from .statistics import Statistics, Stopwatch
from .streams import Streams

log = logging.getLogger(__name__)


class Networks(NamedTuple):
    G: Any
    D: Any
    G_ema: Any


class LabelTable(Protocol):
    """All that the engine asks of the data: its labels, which are in memory, to draw the fakes' from."""

    def __len__(self) -> int: ...

    def label_rows(self, items: np.ndarray) -> np.ndarray: ...


class Engine:
    def __init__(
        self,
        settings: Settings,
        info: DatasetInfo,
        networks: Networks,
        dataset: LabelTable,
        processes: Processes,
        plugins: Plugins = Plugins(),
    ) -> None:
        device = processes.device
        self.settings = settings
        self.info = info
        self.dataset = dataset
        self.processes = processes
        self.plugins = plugins
        self.images_seen = 0
        self.G, self.D, self.G_ema = networks
        self.optimizers = {
            "G": Optimizer(self.G, settings, settings.glr, settings.g_reg_interval, processes),
            "D": Optimizer(self.D, settings, settings.dlr, settings.d_reg_interval, processes),
        }
        steps = () if settings.aug == "noaug" else PIPELINES[settings.augpipe]
        self.augment = (DiffAugment() if settings.aug == "diffaugment" else AugmentPipe(steps, settings.p)).to(device)
        self.ada = None
        if settings.aug == "ada":
            self.ada = AdaptiveProbability(settings.target, settings.batch, settings.ada_kimg).to(device)
        self.controllers = create_controllers(
            settings, info.image_shape, info.label_dim, self.D.parameters(), processes, plugins
        )
        self.streams = Streams(settings.seed, processes.rank, device)
        half = Configs(self.G.config, self.D.config).narrowest_type(device)
        self.objectives = Objectives(
            settings,
            self.G,
            self.D,
            self.augment,
            PathLengthPenalty().to(device),
            self.controllers,
            self.streams,
            self.ada.observe if self.ada else lambda logits: None,
            half,
            plugins.loss,
        )
        self.phases = self.objectives.phases()
        self.scales: dict[str, LossScale] = {}
        if half == torch.float16:
            self.scales = {phase.name: LossScale(phase.name).to(device) for phase in self.phases if phase.objective}
        self.statistics = Statistics()
        self.stopwatches = {phase.name: Stopwatch(device) for phase in self.phases}
        self._join_passes(settings.joined_passes)

    def _join_passes(self, most: int) -> None:
        """From now on, take up to that many passes at once. Graphs that were recorded before are dropped."""
        settings, plugins, device = self.settings, self.plugins, self.processes.device
        self.joined = joinable(settings, most)[0]
        self.work: dict[str, Work] = {phase.name: partial(self._differentiate, phase) for phase in self.phases}
        # A graph would freeze whatever a caller's own networks or loss decide in Python.
        if device.type == "cuda" and settings.graphs and not plugins.are_in_every_phase:
            graphs = Graphs(Recorder(device, self.streams.generators()))
            for phase in self.phases:
                if phase.objective:
                    self.work[phase.name] = graphs.add(phase.name, self.work[phase.name], self._effects(phase))

    def _effects(self, phase: Phase) -> Effects | None:
        """Return what the phase changes, or None if a graph could not repeat it."""
        controllers = self.controllers if phase.name in ("Gmain", "Dmain") else []
        if not all(phase.name in controller.replayable_in for controller in controllers):
            return None
        # The built-in controllers undo their own terms, since NF's buffers are too large to copy.
        plugged_in = [controller for controller in controllers if type(controller) in self.plugins.controllers]
        parts = [self.G, self.D, *self._parts()[1].values(), *plugged_in]
        buffers = [buffer for part in parts for buffer in part.buffers()]
        return Effects(self.optimizers[phase.network].gradient, buffers, self.streams.generators(), controllers)

    def iterate(self, real_pixels: Tensor, labels: Tensor) -> None:
        """Train on this process's share of one batch."""
        with self.repeatably(self.images_seen):
            self._iterate(real_pixels, labels)

    def repeatably(self, images_seen: int) -> AbstractContextManager[None]:
        """Return a context in which what a plug-in draws from torch's own generators depends only on that count."""
        return self.streams.seeding_torchs_own(images_seen) if self.plugins else nullcontext()

    def _iterate(self, real_pixels: Tensor, labels: Tensor) -> None:
        reals = pixels.to_float(real_pixels)
        if self.settings.dequantise:
            reals += torch.rand(reals.shape, generator=self.streams.augmentation, device=reals.device) / 128
        iteration = self.images_seen // self.settings.batch
        for controller in self.controllers:
            controller.begin_iteration()
        due = [phase for phase in self.phases if phase.objective and iteration % phase.interval == 0]
        # If D steps last, G is done by then, and its average can be updated while D's gradients travel.
        overlapped = due[-1] if due[-1].network == "D" else None
        for phase in due:
            with self.stopwatches[phase.name]:
                self._run(phase, reals, labels, self._update_average if phase is overlapped else None)
        if overlapped is None:
            self._update_average()
        self.images_seen += self.settings.batch
        if self.ada and (iteration + 1) % self.ada.interval == 0:
            self.ada.move(self.augment.p, self.processes.average)

    def is_last_generator_step_before(self, images: int) -> bool:
        """Return whether the coming iteration is the last that steps G before that image count."""
        batch, d_steps = self.settings.batch, self.settings.d_steps
        return self.images_seen // batch % d_steps == 0 and self.images_seen + d_steps * batch >= images

    def weights_are_finite(self) -> bool:
        weights = [weight for optimizer in self.optimizers.values() for weight in optimizer.parameters]
        return bool(torch.stack([weight.isfinite().all() for weight in weights]).all())

    def _parts(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the parts that every process has alike, and those of which each has its own."""
        common = {"G": self.G, "D": self.D, "G_ema": self.G_ema, "augment": self.augment}
        common |= {f"{name}_optimizer": optimizer for name, optimizer in self.optimizers.items()}
        own = {"path_length": self.objectives.path_length_penalty} | ({"ada": self.ada} if self.ada else {})
        return common, own

    def _own_buffers(self) -> dict[str, Tensor]:
        """Running statistics, such as w_avg, follow each process's own batches."""
        return dict(self.G.named_buffers("G")) | dict(self.D.named_buffers("D"))

    def share_average(self) -> None:
        """Give every process the batch statistics of the main one's G_ema, which are those of its snapshots."""
        self.processes.copy_from_main(self.G_ema.buffers())

    def state(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return what all processes have alike, and this one's own."""
        common, own = ({name: part.state_dict() for name, part in parts.items()} for parts in self._parts())
        own |= {"streams": self.streams.state_dict(), "statistics": self.statistics.state_dict()}
        own |= {"controllers": {type(one).__name__: one.state_dict() for one in self.controllers}}
        own |= {"buffers": {} if self.processes.is_main else self._own_buffers()}
        if self.joined < self.settings.joined_passes:
            own |= {"joined_passes": self.joined}
        scales = {name: scale.state_dict() for name, scale in self.scales.items()}
        return common | {"images_seen": self.images_seen, "loss_scales": scales}, own

    def load_state(self, common: dict[str, Any], shares: list[dict[str, Any]]) -> None:
        """`shares` has each saving process's own state. There may be more or fewer of them than there are now.

        A part that the state lacks, as a fork's may, stays as it is.
        """
        rank, count = self.processes.rank, self.processes.count
        self.images_seen, mine = common["images_seen"], shares[rank % len(shares)]
        for parts, states in zip(self._parts(), (common, mine), strict=True):
            for name, part in parts.items():
                if name in states:
                    part.load_state_dict(states[name])
        for name, saved in common["loss_scales"].items():
            if name in self.scales:  # only some devices have them
                self.scales[name].load_state_dict(saved)
        if mine.get("joined_passes", self.joined) < self.joined:
            self._join_passes(mine["joined_passes"])
        buffers = self._own_buffers()
        for name, tensor in mine["buffers"].items():
            if name in buffers:
                buffers[name].copy_(tensor)
        self.streams.restore(shares[rank]["streams"] if rank < len(shares) else None, self.images_seen)
        self.statistics.load_shares([share["statistics"] for share in shares[rank::count]])
        for controller in self.controllers:
            name = type(controller).__name__
            if name not in mine["controllers"]:
                continue
            if len(shares) == count:
                controller.load_state_dict(mine["controllers"][name])
            else:
                controller.load_shares([share["controllers"][name] for share in shares], rank, count)

    def _differentiate(self, phase: Phase, passes: list[Pass]) -> Logged:
        """Leave the gradient of the mean loss in the phase's optimiser."""
        assert phase.objective is not None
        optimizer, scale, logs = self.optimizers[phase.network], self.scales.get(phase.name), []
        optimizer.begin()
        # A plug-in could change a weight unseen, and G is called only once in a pass.
        called_again = (self.G, self.D) if len(passes) > 1 else (self.D,)
        with reusing_weights(*() if self.plugins else called_again):
            for batch in passes:
                if scale is None:
                    loss, logged = phase.objective(batch)
                    optimizer.accumulate(loss / len(passes))
                else:
                    loss, logged = phase.objective(batch._replace(inner_scale=scale.inner()))
                    optimizer.accumulate(loss * (len(batch.reals) * scale.weight))
                logs.append({name: values.detach() for name, values in logged.items()})
        if scale is not None:
            optimizer.gradient /= sum(len(batch.reals) for batch in passes) * scale.weight
        return logs

    def _passes(self, phase: Phase, reals: Tensor, labels: Tensor) -> list[Pass]:
        size, passes = self.joined * self.settings.batch_gpu, []
        for at in range(0, len(reals), size):
            fake_labels = self.draw_labels(self.joined * phase.drawn_labels) if phase.drawn_labels else None
            passes.append(Pass(reals[at : at + size], labels[at : at + size], at, fake_labels, joined=self.joined))
        return passes

    def _work_within_memory(self, phase: Phase, reals: Tensor, labels: Tensor) -> Logged:
        """Do the phase's work, and begin it again with fewer passes joined if the device has no room for it."""
        while True:
            try:
                return self.work[phase.name](self._passes(phase, reals, labels))
            except torch.OutOfMemoryError:
                if self.joined == 1:
                    raise
            before = self.joined * self.settings.batch_gpu
            self._join_passes(self.joined - 1)
            for controller in self.controllers:
                controller.forget_passes()
            gc.collect()
            torch.cuda.empty_cache()
            after = self.joined * self.settings.batch_gpu
            log.warning(f"{self.processes.device} has no room for passes of {before}: going on with {after}.")

    def _run(self, phase: Phase, reals: Tensor, labels: Tensor, meanwhile: Callable[[], None] | None) -> None:
        """`meanwhile` is called while the processes exchange their gradients."""
        for logged in self._work_within_memory(phase, reals, labels):
            self.statistics.add(logged)
        scale = self.scales.get(phase.name)
        outcome = self.optimizers[phase.network].step(self.images_seen, scale, meanwhile)
        self.statistics.add({f"Gradients/{phase.network}/{name}": value for name, value in outcome.items()})
        if scale is not None:
            self.statistics.add({f"Gradients/{phase.name}/log2_scale": scale.weight.log2()})
        if phase.name == "Dmain":
            for controller in self.controllers:
                self.statistics.add(controller.after_discriminator_step(self.D.output_layer))

    def draw_labels(self, count: int) -> Tensor:
        items = torch.randint(len(self.dataset), (count,), generator=self.streams.labels)
        device = self.processes.device
        return torch.from_numpy(self.dataset.label_rows(items.numpy())).to(device, non_blocking=device.type == "cuda")

    @torch.no_grad()
    def _update_average(self) -> None:
        half_life = 1000 * self.settings.ema_kimg
        if self.settings.ema_rampup is not None:
            half_life = min(half_life, self.settings.ema_rampup * self.images_seen)
        kept = 0.5 ** (self.settings.batch / half_life) if half_life else 0.0
        torch._foreach_lerp_(tuple(self.G_ema.parameters()), self.optimizers["G"].parameters, 1 - kept)
        if buffers := tuple(self.G.buffers()):
            torch._foreach_copy_(tuple(self.G_ema.buffers()), buffers)
