"""Whatever a user does to a run, in whatever order, its best snapshot, newest state and finished ticks survive."""

import itertools
import json
import os
import shutil
import signal
from functools import partial
from pathlib import Path

import hypothesis
from helpers import TINY, succeed, write_pictures
from hypothesis import strategies
from jobs import Job

from stylegan2ada_bmc.run import state
from stylegan2ada_bmc.snapshots import load_snapshot
from stylegan2ada_bmc.storage.records import read_records

SAMPLES, BATCH = 10, 8
NETWORK = ["--cfg=demo", "--resolution=8", "--aug=noaug", "--tick=0.008", "--snap=1"]
ACTIONS = ["train", "stop", "kill", "continue", "fork", "score", "prune", "move the data"]


def signal_at(number, moment):
    """The job signals itself just before or after it puts its nth file in place."""
    moments, replace = itertools.count(), Path.replace

    def replace_and_signal(path, target):
        if next(moments) == moment:
            os.kill(os.getpid(), number)
        result = replace(path, target)
        if next(moments) == moment:
            os.kill(os.getpid(), number)
        return result

    Path.replace = replace_and_signal


class User:
    def __init__(self, folder, resnet_flag):
        self.folder, self.resnet_flag = folder, resnet_flag
        self.data = write_pictures(folder / "data", count=12, size=8)
        self.other_data = write_pictures(folder / "other", count=10, size=8)
        self.flags = [*TINY, *NETWORK, "--metrics=fd_resnet18", f"--metric-samples={SAMPLES}", resnet_flag]
        self.run, self.keep, self.seeds, self.moves = None, [], itertools.count(), itertools.count()
        # By run, all that has been seen to be safe.
        self.newest_state, self.ticks, self.scores = {}, {}, {}

    def runs(self):
        return sorted(self.folder.glob("runs/0*"))

    def job(self, *flags, prepare=None):
        images = self.newest_state.get(self.run, self.forked_at) + 3 * BATCH
        self.kimg = max(self.kimg, images / 1000)
        line = "train", f"--data={self.data}", f"--kimg={self.kimg}", *self.keep, *flags
        job = Job(self.folder / "output", *line, prepare=prepare)
        return job.status(), job.output

    def as_a_scheduler_would(self, allowed=(0,), prepare=None):
        known = self.runs()
        status, output = self.job(*self.line, f"--outdir={self.folder}/runs", "--resume=auto", prepare=prepare)
        assert status in allowed, output
        new = [run for run in self.runs() if run not in known]
        if self.run is None and new:
            self.run = new.pop()
        assert not new, f"{self.run} was passed over"
        if status == 0:
            assert state.saved_images(self.run)[0] == round(1000 * self.kimg)

    def act(self, action, number):
        has_state = self.run in self.newest_state
        if action == "train":
            self.begin([*self.flags, f"--seed={next(self.seeds)}"], 0)
        elif action == "fork" and has_state:
            self.begin([f"--fork={self.run}", f"--gamma={number}"], self.newest_state[self.run])
        elif action == "stop":
            # Until the loop has begun there is nothing to save, and the signal just ends the command.
            self.as_a_scheduler_would((0, 128 + signal.SIGTERM), partial(signal_at, signal.SIGTERM, number))
        elif action == "kill":
            self.as_a_scheduler_would((0, -signal.SIGKILL), partial(signal_at, signal.SIGKILL, number))
        elif action == "continue" and has_state:
            status, output = self.job(f"--resume={self.run}")
            assert status == 0, output
        elif action == "score" and has_state and (snapshots := sorted(self.run.glob("network-*"))):
            unlike = f"--data={self.other_data}", f"--metric-samples={SAMPLES + 1 + number % 2}"
            network = f"--network={snapshots[number % len(snapshots)]}"
            succeed("calc_metrics", network, "--metrics=fd_resnet18", "--device=cpu", self.resnet_flag, *unlike)
        elif action == "prune":
            self.keep = ["--keep=1"]
            self.as_a_scheduler_would()
        elif action == "move the data":
            moved = shutil.copytree(
                self.data, self.folder / f"scratch-{next(self.moves)}", copy_function=shutil.copyfile
            )
            shutil.rmtree(self.data)
            self.data = moved

    def begin(self, line, images):
        self.line, self.run, self.kimg, self.forked_at = line, None, 0, images
        self.as_a_scheduler_would()

    def check(self):
        for run in self.runs():
            images = state.newest_whole_state(run) or 0
            assert images >= self.newest_state.get(run, 0), "the newest state is lost"
            ticks = read_records(run / "stats.jsonl")
            assert ticks[: len(self.ticks.get(run, []))] == self.ticks.get(run, []), "a finished tick is lost"
            numbers = [tick["Progress/tick"]["mean"] for tick in ticks]
            assert all(later == earlier + 1 for earlier, later in itertools.pairwise(numbers))
            if not images:
                continue
            # What lies beyond the state will be done again.
            self.newest_state[run] = images
            self.ticks[run] = [tick for tick in ticks if round(1000 * tick["Progress/kimg"]["mean"]) <= images]
            scores = self.scores.setdefault(run, {})
            for record in read_records(run / "metric-fd_resnet18.jsonl"):
                if record["num_samples"] == SAMPLES and round(1000 * record["kimg"]) <= images:
                    scores[round(1000 * record["kimg"])] = record["results"]["fd_resnet18"]
            if scores:
                best = min(scores, key=scores.get)
                assert load_snapshot(str(run / "best")).images_seen == best, json.dumps(scores)


steps = strategies.tuples(strategies.sampled_from(ACTIONS), strategies.integers(0, 24))


@hypothesis.settings(max_examples=int(os.environ.get("SEQUENCES", 3)), phases=["explicit", "generate"])
@hypothesis.example([(action, 9) for action in ["score", "kill", "move the data", "prune", "stop", "fork", "continue"]])
@hypothesis.given(strategies.lists(steps, min_size=4, max_size=6))
def test_no_sequence_loses_the_best_snapshot_the_newest_state_or_a_tick(tmp_path_factory, resnet_flag, sequence):
    user = User(tmp_path_factory.mktemp("sequence"), resnet_flag)
    for action, number in [("train", 0), *sequence]:
        user.act(action, number)
        user.check()
