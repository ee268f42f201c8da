#!/bin/bash
# Shares one sweep among the tasks of an array, each with a GPU. A task that runs out of time requeues itself.
#
#   sbatch --array=0-7 examples/sweep.sbatch --data=/shared/ffhq256.zip --outdir=/shared/gamma --gamma=0.1,1,10
#
#SBATCH --job-name=stylegan2ada-bmc-sweep
#SBATCH --array=0-3
#SBATCH --gpus-per-node=1
#SBATCH --cpus-per-task=4
#SBATCH --time=24:00:00
#SBATCH --signal=B:USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append
set -u

stylegan2ada-bmc sweep --gpus="${SLURM_GPUS_ON_NODE:-1}" "$@" &
worker=$!

# Five minutes before the time is up, tell the worker to save and stop.
out_of_time=false
trap 'out_of_time=true; kill -TERM $worker' USR1

while kill -0 $worker 2> /dev/null; do wait $worker; done  # a signal cuts a wait short
wait $worker
status=$?

if $out_of_time && [ $status -ne 0 ]; then
    exec scontrol requeue "${SLURM_ARRAY_JOB_ID}_${SLURM_ARRAY_TASK_ID}"
fi
exit $status
