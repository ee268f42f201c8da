"""ONNX generators of other shapes than a square of RGB."""

import onnxruntime
import torch
from exported_networks import generator, inputs, saved
from golden import assert_near
from helpers import succeed


def test_a_rectangle_with_transparency(tmp_path):
    G = generator(img_resolution=8, start_grid=(5, 3), img_channels=4)
    succeed("export", f"--network={saved(tmp_path / 'net', G)}", f"--dest={tmp_path}/G.onnx")
    z, _ = inputs(G, 5)
    session = onnxruntime.InferenceSession(tmp_path / "G.onnx")
    (images,) = session.run(None, {"z": z.numpy(), "psi": torch.tensor(0.6).numpy()})
    assert images.shape == (5, 4, 6, 10)
    assert_near(torch.from_numpy(images), G(z, None, 0.6, noise_mode="const"), 1e-4)
