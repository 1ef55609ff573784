#!/bin/bash
# Folds for a lab as a Slurm job array. Each task is one client on what Slurm gave it:
#
#   export PLEAT_ASSIGNMENT_SERVERS=https://lab.example:8443 PLEAT_TRUST_ROOT=$HOME/root.pem
#   sbatch slurm-array.sh
#   sbatch --array=0-99 --gres=none --cpus-per-task=16 slurm-array.sh
#
# A task that is cancelled, preempted or out of time hands its units back, and another continues them.
# Any other option of pleatd can be given as a PLEAT_* variable, or as an argument of this script.
#
#SBATCH --job-name=pleat
#SBATCH --array=0-7
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=2
#SBATCH --time=04:00:00
#SBATCH --signal=B:TERM@120
#SBATCH --requeue
set -u
: "${PLEAT_ASSIGNMENT_SERVERS:?set it to the URL of the lab}" "${PLEAT_TRUST_ROOT:?set it to its root.pem}"

# The node's own disk is best. The folder outlives the task only if it still holds a unit.
data=${PLEAT_DATA_DIRECTORY:-${SLURM_TMPDIR:-${TMPDIR:-/tmp}}}/pleat-$UID-$SLURM_JOB_ID
mkdir -p "${data%/*}" || exit
mkdir -m 700 "$data" 2>/dev/null || [[ -O $data && ! -L $data ]] || {
  echo "cannot make $data; set PLEAT_DATA_DIRECTORY to a folder that you can write" >&2
  exit 1
}

# Slurm sets these only in a job that has GPUs. A job without must not take those of others.
[[ -n ${CUDA_VISIBLE_DEVICES:-}${ROCR_VISIBLE_DEVICES:-}${ZE_AFFINITY_MASK:-} ]] || export PLEAT_GPU=false
export PLEAT_CPUS=${PLEAT_CPUS:-${SLURM_CPUS_ON_NODE:-1}} PLEAT_CORE_PRIORITY=${PLEAT_CORE_PRIORITY:-normal}

# Other users share this node's loopback, so only control.sock is served.
pleatd --data-directory="$data" --command-enable=false --web-enable=false \
  --exit-when-done --exit-when-no-work --hand-back-on-exit "$@" &
daemon=$!
trap 'kill -TERM "$daemon" 2>/dev/null' TERM INT
# A signal ends the wait, but not yet the daemon.
while kill -0 "$daemon" 2>/dev/null; do wait "$daemon"; done
wait "$daemon"
code=$?

if compgen -G "$data/work/*.ticket" >/dev/null; then
  echo "A unit is left in $data on $HOSTNAME. Run pleatd there with that --data-directory to continue it." >&2
else
  rm -rf "$data"
fi
case $code in
  3 | 6) exit 0 ;; # No work is left, or no time: neither is a failure.
  *) exit "$code" ;;
esac
