#!/bin/bash
# Trains on every GPU of every node, and requeues itself until the run is finished.
#
#   sbatch --nodes=2 examples/slurm.sbatch --cfg=paper256 --data=/shared/ffhq256.zip --outdir=/shared/runs
#
#SBATCH --job-name=stylegan2ada-bmc
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=16
#SBATCH --time=24:00:00
#SBATCH --signal=B:USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append
set -u

first_node=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)
port=$((20000 + SLURM_JOB_ID % 10000))

# Five minutes before the time is up, tell the processes to save and stop.
out_of_time=false
trap 'out_of_time=true; scancel --signal=TERM "$SLURM_JOB_ID"' USR1

srun --kill-on-bad-exit=0 torchrun --nnodes="$SLURM_JOB_NUM_NODES" --nproc-per-node="${SLURM_GPUS_ON_NODE:-1}" \
    --rdzv-backend=c10d --rdzv-id="$SLURM_JOB_ID" --rdzv-endpoint="$first_node:$port" \
    -m stylegan2ada_bmc train --resume=auto "$@" &
wait $!
status=$?

if $out_of_time; then
    wait  # the signal cut the first wait short
    exec scontrol requeue "$SLURM_JOB_ID"
fi
exit $status
