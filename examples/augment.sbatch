#!/bin/bash
# Fit and sample in a job array of your own, then gather and evaluate:
#   fit=$(sbatch --parsable --array=0-7 examples/augment.sbatch shots.yaml fit)
#   model=$(sbatch --parsable --dependency=afterany:$fit examples/augment.sbatch shots.yaml fit)
#   sbatch --dependency=afterok:$model examples/augment.sbatch shots.yaml sample evaluate
#SBATCH --job-name=augment
#SBATCH --cpus-per-task=2
#SBATCH --mem=4G
#SBATCH --time=0:30:00
set -euo pipefail

config=$1
shift
for command in "$@"; do
    fusiontool augment "$command" "$config" \
        ${SLURM_ARRAY_TASK_ID:+--shard "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT"}
done
