#!/bin/bash
# Runs a job once for each value of one key. Set the key and its values below, and keep --array in step with them.
#
#     sbatch array.sbatch JOB.toml [options of `oxsolve run`]
#
# Each task writes to a folder of its own, JOB-sweep/KEY=VALUE, under the working directory. Submitting it again
# continues the tasks that ran out of time, and those that had finished only write their results again.

#SBATCH --job-name=oxsolve
#SBATCH --array=0-3
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --time=02:00:00
#SBATCH --signal=USR1@300
#SBATCH --output=%x-%A_%a.out
#SBATCH --open-mode=append

# Your site: put --partition and --account above, and modules here. `srun --mpi=list` names the MPI types.
# module load openmpi hdf5
export SLURM_MPI_TYPE=${SLURM_MPI_TYPE:-pmix}

set -euo pipefail
job=${1:?give the job file as the first argument}
shift
# From Slurm 22.05, srun does not inherit --cpus-per-task.
export SRUN_CPUS_PER_TASK=${SLURM_CPUS_PER_TASK:-1}

key=laplace.source
values=(0.0 0.001 0.002 0.004)

setting=$key=${values[SLURM_ARRAY_TASK_ID]:?no value for task $SLURM_ARRAY_TASK_ID}
folder=$(basename "$job" .toml)-sweep/$setting
mkdir -p "$folder"

# Move every file that the job names, or the tasks overwrite each other's: add output.image if it has one.
srun oxsolve run "$job" --resume --set "$setting" \
  --set "output.file=$folder/result.h5" \
  --set "output.history=$folder/history.csv" \
  --set "checkpoint.file=$folder/checkpoint.h5" "$@"
