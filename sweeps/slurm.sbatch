#!/bin/bash
# One part of the full study. From a checkout, after `make .venv`:
#   parts=$(sbatch --parsable sweeps/slurm.sbatch | cut -d';' -f1)
#   sbatch --dependency=afterany:$parts sweeps/slurm-merge.sbatch
# Submitting again resumes. Add --gpus=1 --mem=16G to train on a GPU.
#SBATCH --job-name=tunnelmap
#SBATCH --array=1-8
#SBATCH --cpus-per-task=4
#SBATCH --mem=6G
#SBATCH --time=01:00:00
#SBATCH --requeue

exec .venv/bin/python -m src.sweep +grid=phase "shard=$SLURM_ARRAY_TASK_ID/8" wandb.mode=disabled
