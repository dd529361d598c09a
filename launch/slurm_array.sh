#!/usr/bin/env bash
# The study as independent SLURM jobs, and a report once all have ended. Run on CPUs only so far.
#
#   launch/slurm_array.sh JOBS [SBATCH OPTIONS] -- --config=… --config.data.path=… --workdir=…
#
# For example: launch/slurm_array.sh 8 --partition=gpu --time=4:00:00 -- …
set -euo pipefail
umask 077  # the logs can name patients
jobs=${1:-} options=()
while shift && [[ $# -gt 0 && $1 != -- ]]; do options+=("$1"); done
if [[ ! $jobs =~ ^[1-9][0-9]*$ || $# -lt 2 ]]; then
  echo "Usage: $0 JOBS [SBATCH OPTIONS] -- FUNDUS-JAX FLAGS" >&2
  exit 2
fi
shift
script=$(dirname "$0")/slurm.sbatch

python -m fundus_jax.main fetch "$@"  # nodes may have no network; a mistyped setting also stops here
array=$(FUNDUS_JAX_JOBS=$jobs sbatch --parsable --array="1-$jobs" "${options[@]}" "$script" "$@")
# afterany, so that a failed job still leads to a report, which says what is missing.
report=$(sbatch --parsable --dependency="afterany:${array%%;*}" --job-name=fundus-jax-report \
  "${options[@]}" "$script" report --finished_only "$@")
echo "Submitted the array $array and its report $report."
