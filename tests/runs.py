"""Looking into run directories."""

import hashlib
import json

from helpers import succeed, ticks

from stylegan2ada_bmc.run import state

CONTROLLED = ["--cond=1", "--target=0", "--bmc-rho1=0.1", "--bmc-rho2=0.01", "--nf-lambda=1", "--nf-buffer=3"]


def digest(tensor):
    return hashlib.sha256(tensor.numpy().tobytes()).hexdigest()


def assert_same_training(run, other):
    one, two = (state.load_state(path, state.saved_images(path)[0]) for path in (run, other))
    for common, shares in (one, two):
        del common["position"], common["callbacks"]
        for share in shares:
            del share["statistics"]
    assert json.dumps(one, default=digest) == json.dumps(two, default=digest)


def assert_no_tick_twice(run):
    numbers = [line["Progress/tick"]["mean"] for line in ticks(run)]
    assert numbers == list(range(len(numbers)))
    assert [
        int(line.split()[1]) for line in (run / "log.txt").read_text().splitlines() if line.startswith("tick ")
    ] == numbers


def only_run(outdir):
    (run,) = outdir.glob("0*")
    return run


def extend(run, kimg=0.056):
    return succeed("train", f"--resume={run}", f"--kimg={kimg}")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def options(run):
    return json.loads((run / "training_options.json").read_text())
