#!/usr/bin/env bash
# One SLURM job, on one node or on several as one mesh. Run on one node's CPUs only so far.
#
#   sbatch --nodes=2 --gpus-per-node=8 --cpus-per-task=32 --mem=0 launch/slurm.sbatch --config=…
#
# Activate the project's environment before you submit. Five minutes before its time is up, the job
# saves and requeues itself. When pre-empted, it saves, and SLURM requeues it.
#SBATCH --job-name=fundus-jax
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=64G
#SBATCH --requeue
#SBATCH --signal=B:USR1@300
#SBATCH --open-mode=append
set -euo pipefail
log=$(readlink "/proc/$$/fd/1")
if [[ -f $log ]]; then chmod go= "$log"; fi  # it can name patients

flags=("$@") job=$SLURM_JOB_ID
if [[ -n ${SLURM_ARRAY_TASK_ID:-} ]]; then
  flags+=("--job=$SLURM_ARRAY_TASK_ID/${FUNDUS_JAX_JOBS:?Submit arrays with slurm_array.sh}")
  job=${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID  # one task's own number names the whole array
fi
if ((${SLURM_NTASKS:-$SLURM_JOB_NUM_NODES} > 1)); then
  address=$(scontrol show node "$SLURMD_NODENAME" | grep -oP 'NodeAddr=\K\S+')
  flags+=("--coordinator=$address:$((20000 + SLURM_JOB_ID % 10000))")
  # Else JAX gives each process one GPU.
  JAX_LOCAL_DEVICE_IDS=$(seq -s, 0 $((${SLURM_GPUS_ON_NODE:-1} - 1)))
  export JAX_LOCAL_DEVICE_IDS
fi

is_out_of_time=false
trap 'is_out_of_time=true; scancel --signal=TERM "$job"' USR1
trap : TERM  # if this shell ended, SLURM would kill the training before it has saved
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" python -u -m fundus_jax.main "${flags[@]}" &
step=$!
while kill -0 $step 2>/dev/null; do wait $step || true; done  # each signal ends a wait
wait $step && status=0 || status=$?
if $is_out_of_time && ((status)); then scontrol requeue "$job"; fi
exit $status
