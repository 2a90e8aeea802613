#!/bin/bash
# Runs a job that outlasts the queue's time limit. The job needs a [checkpoint].
#
#     sbatch requeue.sbatch JOB.toml [options of `oxsolve run`]
#
# SIGUSR1 comes five minutes before the time is up: the run checkpoints and exits 75, and this script goes back in
# the queue under the same job id. `scancel --signal=USR1 ID` does that at once, and `scancel ID` ends it for good.

#SBATCH --job-name=oxsolve
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --cpus-per-task=16
#SBATCH --time=02:00:00
# Allow for writing one checkpoint. Without "B:", the signal goes to the ranks and not to this shell.
#SBATCH --signal=USR1@300
#SBATCH --output=%x-%j.out
#SBATCH --open-mode=append
#SBATCH --requeue

# Your site: put --partition and --account above, and modules here. `srun --mpi=list` names the MPI types.
# module load openmpi hdf5
export SLURM_MPI_TYPE=${SLURM_MPI_TYPE:-pmix}

set -euo pipefail
job=${1:?give the job file as the first argument}
shift
# From Slurm 22.05, srun does not inherit --cpus-per-task.
export SRUN_CPUS_PER_TASK=${SLURM_CPUS_PER_TASK:-1}
restarts=${SLURM_RESTART_COUNT:-0}
max_restarts=${MAX_RESTARTS:-20}

echo "$(date '+%F %T') job $SLURM_JOB_ID, restart $restarts of at most $max_restarts"
status=0
srun oxsolve run "$job" --resume "$@" || status=$?
[ "$status" = 75 ] || exit "$status"

# The SIGTERM of scancel can give 75 too, and scontrol would bring a cancelled job back.
state=$(squeue --noheader --jobs="$SLURM_JOB_ID" --format=%T)
if [ "$state" != RUNNING ]; then
  echo "not requeued: the job is $state"
elif [ "$restarts" -ge "$max_restarts" ]; then
  echo "not requeued: no restarts are left; submit it again to go on"
else
  echo "requeueing"
  scontrol requeue "$SLURM_JOB_ID"
fi
exit 75
