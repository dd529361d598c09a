#!/usr/bin/env bash
# One SLURM job, on one node or on several as one mesh. Run on one node's CPUs only so far.
#
#   sbatch --nodes=2 --gpus-per-node=8 --cpus-per-task=32 --mem=0 launch/slurm.sbatch --config=…
#
# Activate the project's environment before you submit. Five minutes before its time is up, the job
# saves and requeues itself. When pre-empted, it saves, and SLURM requeues it.
#SBATCH --job-name=fundus-jax
#SBATCH --ntasks-per-node=1
#SBATCH --requeue
#SBATCH --signal=B:USR1@300
#SBATCH --open-mode=append
set -euo pipefail
chmod go= "$(readlink "/proc/$$/fd/1")" || true  # the log can name patients

flags=("$@")
if [[ -n ${SLURM_ARRAY_TASK_ID:-} ]]; then
  flags+=("--job=$SLURM_ARRAY_TASK_ID/${FUNDUS_JAX_JOBS:?Submit arrays with slurm_array.sh}")
fi
if ((SLURM_NTASKS > 1)); then
  address=$(scontrol show node "$SLURMD_NODENAME" | grep -oP 'NodeAddr=\K\S+')
  flags+=("--coordinator=$address:$((20000 + SLURM_JOB_ID % 10000))")
  # Else JAX gives each process one GPU.
  JAX_LOCAL_DEVICE_IDS=$(seq -s, 0 $((${SLURM_GPUS_ON_NODE:-1} - 1)))
  export JAX_LOCAL_DEVICE_IDS
fi

is_out_of_time=false
trap 'is_out_of_time=true; scancel --signal=TERM "$SLURM_JOB_ID"' USR1
trap : TERM  # if this shell ended, SLURM would kill the training before it has saved
SRUN_CPUS_PER_TASK=${SLURM_CPUS_PER_TASK:-1} PYTHONUNBUFFERED=1 srun fundus-jax "${flags[@]}" &
step=$!
while status=0; wait $step || status=$?; kill -0 $step 2>/dev/null; do :; done  # a signal ends a wait
if $is_out_of_time && ((status)); then scontrol requeue "$SLURM_JOB_ID"; fi
exit $status
