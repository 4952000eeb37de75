#!/bin/bash
# Extract and classify in job arrays of your own, with training between them:
#   fusiontool hotspot fetch    # once, on the login node
#   tracks=$(sbatch --parsable --array=0-49 examples/hotspot.sbatch video.yaml extract)
#   model=$(sbatch --parsable --dependency=afterany:$tracks examples/hotspot.sbatch video.yaml train)
#   labels=$(sbatch --parsable --dependency=afterok:$model --array=0-49 examples/hotspot.sbatch video.yaml classify)
#   sbatch --dependency=afterany:$labels examples/hotspot.sbatch video.yaml extract classify
#SBATCH --job-name=hotspot
#SBATCH --cpus-per-task=2
#SBATCH --mem=8G
#SBATCH --time=4:00:00
#SBATCH --requeue
set -uo pipefail

config=$1
shift
worst=0
for command in "$@"; do
    fusiontool hotspot "$command" "$config" \
        ${SLURM_ARRAY_TASK_ID:+--shard "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT"}
    status=$?
    worst=$((status > worst ? status : worst))
    # After 1, as for a few bad videos, the next command can still work or say why not.
    ((status < 2)) || break
done
exit $worst
