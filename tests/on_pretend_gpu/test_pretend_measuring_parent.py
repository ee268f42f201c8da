"""The process that launches calc_metrics' or a sweep's workers leaves the GPU to them."""

import pytest
from helpers import succeed, write_pictures
from pretend_gpu import placement
from tensorflow_cifar import write_tensorflow_cifar

from stylegan2ada_bmc.metrics import of_snapshot
from stylegan2ada_bmc.run import launch


class Launched(Exception):
    pass


@pytest.mark.parametrize("command", ["calc_metrics", "sweep"])
def test_nothing_is_put_on_the_gpu_before_the_workers_start(command, tmp_path, resnet_flag, monkeypatch):
    def stop(work, arguments, device, count):
        raise Launched(f"{count} on {device.type}")

    for module in (of_snapshot, launch):
        monkeypatch.setattr(module, "run_in_processes", stop)
    flags = [f"--data={write_pictures(tmp_path / 'data', size=32)}", "--gpus=2", "--metrics=fd_resnet18", resnet_flag]
    if command == "sweep":
        flags += ["--recipe=nf-sngan-hinge", f"--outdir={tmp_path}/sweep", "--ops=reference"]
    else:
        flags += [f"--network={write_tensorflow_cifar(tmp_path / 'net.pkl')}"]
    sizes, change = [], placement.memory.change
    monkeypatch.setattr(placement.memory, "change", lambda size: sizes.append(size) or change(size))
    with pytest.raises(Launched, match="2 on cuda"):
        succeed(command, *flags)
    assert sizes == []
