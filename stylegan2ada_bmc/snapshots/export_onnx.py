"""Writes a generator as ONNX, and keeps the file only if onnxruntime gives the same images."""

import importlib.util
import json
import logging
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..errors import InputError
from ..models import Arithmetic
from ..storage.files import atomic_path
from .snapshot import StoredNetwork

TOLERANCE = 1e-3  # of the largest value, which is about an eighth of an 8-bit level


class _Graph(nn.Module):
    def __init__(self, G: Any) -> None:
        super().__init__()
        self.G = G

    def forward(self, z: Tensor, psi: Tensor, c: Tensor | None = None) -> Tensor:
        return self.G(z, c, psi, noise_mode="const")


def _inputs(G: Any, count: int, psi: float) -> dict[str, Tensor]:
    z = torch.randn(count, G.z_dim, generator=torch.Generator().manual_seed(count))
    labels = {"c": torch.eye(G.c_dim)[torch.arange(count) % G.c_dim]} if G.c_dim else {}
    return {"z": z, "psi": torch.tensor(psi), **labels}


def write_onnx(stored: StoredNetwork, path: Path, class_names: Sequence[str] = ()) -> float:
    """Returns the largest difference that onnxruntime showed, as a share of the largest value."""
    if not all(map(importlib.util.find_spec, ("onnxscript", "onnxruntime"))):
        raise InputError("ONNX export needs the `onnx` extra: pip install '.[onnx]' in the checkout.")
    import onnxruntime
    from onnx_ir.passes.common import ClearMetadataAndDocStringPass

    graph = _Graph(stored.build(Arithmetic(channels_last=False))).eval()
    example, batch = _inputs(graph.G, 2, 0.5), torch.export.Dim("batch", max=2**16)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with atomic_path(path) as partial, torch.no_grad(), warnings.catch_warnings(action="ignore"):
        shapes = {name: None if name == "psi" else {0: batch} for name in example}
        program = torch.onnx.export(
            graph, (), kwargs=example, output_names=["images"], dynamic_shapes=shapes, verbose=False
        )
        assert program is not None
        ClearMetadataAndDocStringPass()(program.model)  # each node has a stack trace, with this machine's paths
        if class_names:
            program.model.metadata_props["class_names"] = json.dumps(class_names)
        partial.write_bytes(program.model_proto.SerializeToString())
        session, trial = onnxruntime.InferenceSession(partial), _inputs(graph.G, 3, 0.7)
        (found,) = session.run(None, {name: tensor.numpy() for name, tensor in trial.items()})
        expected = graph(**trial)
        error = ((torch.from_numpy(found) - expected).abs().max() / expected.abs().max()).item()
        if not error <= TOLERANCE:
            raise InputError(f"onnxruntime's images differ by {error:.1e}, so {path} was not written.")
    return error
