#!/bin/bash
# Joins the parts of slurm.sbatch, and lists what is missing.
#SBATCH --job-name=tunnelmap-merge
#SBATCH --mem=4G
#SBATCH --time=00:20:00

exec .venv/bin/python -m tunnelmap merge runs/phase-*of8 --out runs/phase
