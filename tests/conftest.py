import os
from dataclasses import replace
from pathlib import Path
from unittest import mock

import hypothesis
import pytest
import torch
from helpers import train, write_pictures

from stylegan2ada_bmc import ops
from stylegan2ada_bmc.errors import InputError
from stylegan2ada_bmc.ops import backend as dispatch
from stylegan2ada_bmc.ops.build import build, cpu_toolchain
from stylegan2ada_bmc.ops.library import Library
from stylegan2ada_bmc.storage.files import CACHE_VARIABLE
from stylegan2ada_bmc.storage.weights import from_hub

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
hypothesis.settings.load_profile("seeded")

CPU = torch.device("cpu")


USERS_ENVIRONMENT = dict(os.environ)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Tests and their subprocesses share one empty cache, and can download from loopback only."""
    os.environ[CACHE_VARIABLE] = str(tmp_path_factory.mktemp("cache"))
    for name in ("http_proxy", "https_proxy"):
        os.environ[name] = os.environ[name.upper()] = "http://127.0.0.1:9"
    os.environ["no_proxy"] = os.environ["NO_PROXY"] = "127.0.0.1"


@pytest.fixture(scope="session", autouse=True)
def fixed_threads():
    """Tests compare runs bit for bit, so a busy machine must not take their threads."""
    os.environ.setdefault("OMP_NUM_THREADS", str(torch.get_num_threads()))


@pytest.fixture(scope="session")
def pretrained():
    """Gives the file of a timm model's real weights. They are kept in the user's own cache, between runs."""

    def fetch(timm_name):
        with mock.patch.dict(os.environ, USERS_ENVIRONMENT, clear=True):
            try:
                return from_hub(timm_name).fetch()
            except InputError as error:
                pytest.skip(str(error))

    return fetch


@pytest.fixture(scope="session")
def resnet_flag(pretrained):
    return f"--metric-weights=resnet18={pretrained('resnet18.a1_in1k')}"


@pytest.fixture(params=["stylegan2-ada-pytorch", "stylegan3"])
def checkout(request):
    """The name and the path of an unmodified NVIDIA checkout."""
    variable = {"stylegan2-ada-pytorch": "STYLEGAN2_ADA_CHECKOUT", "stylegan3": "STYLEGAN3_CHECKOUT"}[request.param]
    if variable not in os.environ:
        pytest.skip(f"{variable} is not set")
    return request.param, Path(os.environ[variable])


@pytest.fixture(autouse=True)
def default_backend():
    yield
    ops.set_backend("auto")


@pytest.fixture(scope="session")
def cuda_on_host(private_cache):
    """The CUDA sources, compiled for the CPU against a stand-in for the CUDA runtime."""
    shim = Path(__file__).with_name("cuda_on_host")
    flags = ("-std=c++17", "-O1", "-fPIC", f"-I{shim}", "-x", "c++")
    return Library(build(replace(cpu_toolchain(), name="host", suffix=".cu", compile_flags=flags)))


def select_backend(name, request, monkeypatch):
    if name == "cuda" and not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    ops.set_backend("reference" if name == "reference" else "native")
    if name == "cuda-on-host":
        monkeypatch.setitem(dispatch._libraries, CPU, request.getfixturevalue("cuda_on_host"))
    if name == "cuda":
        monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
        return torch.device("cuda", 0)
    return CPU


@pytest.fixture(params=["reference", "cpu", "cuda-on-host", "cuda"])
def device(request, monkeypatch):
    """Runs a test once on each back end of the ops, and gives the device for it."""
    return select_backend(request.param, request, monkeypatch)


@pytest.fixture(params=["cpu", "cuda-on-host", "cuda"])
def kernel_device(request, monkeypatch):
    """As `device`, for tests that hold the kernels against the reference."""
    return select_backend(request.param, request, monkeypatch)


@pytest.fixture(scope="session")
def pictures(tmp_path_factory):
    return write_pictures(tmp_path_factory.mktemp("data") / "pictures")


@pytest.fixture(scope="session")
def finished_run(pictures, tmp_path_factory, private_cache):
    """A conditional run with both controllers, five iterations long. Tests only read it."""
    flags = ["--cond=1", "--bmc-rho1=0.1", "--bmc-rho2=0.01", "--nf-lambda=0.2", "--tick=0.016", "--snap=1"]
    return train(pictures, tmp_path_factory.mktemp("runs"), *flags)


@pytest.fixture(scope="session")
def family_flags(pretrained):
    """The flags that make any preset tiny."""

    def flags(cfg):
        common = [f"--cfg={cfg}", "--cmax=8", "--batch=4", "--workers=0", "--metrics=none", "--device=cpu"]
        if cfg.startswith("projected"):
            return [*common, f"--backbone={pretrained('efficientnet_b0.ra_in1k')}", "--backbone-size=128"]
        return common

    return flags


@pytest.fixture(scope="session")
def random_inception(tmp_path_factory):
    """The real architecture with random weights, in a file of torch-fidelity's format."""
    from torch_fidelity import feature_extractor_inceptionv3 as module

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "load_state_dict_from_url", lambda *_, **__: {})
        patch.setattr(module.FeatureExtractorInceptionV3, "load_state_dict", lambda *_: None)
        torch.manual_seed(0)
        network = module.FeatureExtractorInceptionV3("inception", ["2048"])
    for layer in network.modules():
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(layer.weight)
    path = tmp_path_factory.mktemp("weights") / "inception.pth"
    torch.save(network.state_dict(), path)
    return path
