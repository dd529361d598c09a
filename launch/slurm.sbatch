#!/usr/bin/env bash
# The study on one node, using all of the job's GPUs. Not yet run on a real cluster.
#
#   sbatch launch/slurm.sbatch --config=configs/roar.py:all --config.data.path=labels.csv --workdir=runs/a
#
# A requeued job resumes from its checkpoints. Activate the project's environment before you submit.
#SBATCH --job-name=fundus-jax
#SBATCH --nodes=1
#SBATCH --gpus-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=64G
#SBATCH --requeue
set -euo pipefail
exec python -m fundus_jax.main "$@"
