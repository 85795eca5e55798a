#!/usr/bin/env bash
# Train on 2 nodes of 4 GPUs, through any number of pre-emptions and time limits:
#   sbatch scripts/slurm.sbatch DATA RUN [--time 20h] [other options]
# DATA, RUN and any --cache must be on a file system that all nodes share.
#SBATCH --job-name=imaging
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=4
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@180
set -uo pipefail
usage="usage: sbatch $0 DATA RUN [options of imaging train]"
data=${1:?$usage} run=${2:?$usage}

# Three minutes before the limit, the ranks write a checkpoint and the job goes back in the queue.
requeue() {
  scancel --signal=TERM "$SLURM_JOB_ID"
  wait
  scontrol requeue "$SLURM_JOB_ID"
}
trap requeue USR1

srun --kill-on-bad-exit imaging train "$data" --out "$run" --resume --device "${DEVICE:-cuda}" "${@:3}" &
wait $!
