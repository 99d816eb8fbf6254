#!/bin/bash
# Runs `dvc repro` on a Ray cluster made of a Slurm job's nodes. Submit it from the project's folder, which all nodes
# must mount. Arguments after the file's name go to `dvc repro`.
#
#   sbatch --nodes=2 --gpus-per-node=4 --cpus-per-task=32 --time=24:00:00 jdsr/cluster/slurm.sh
#
#SBATCH --job-name=jdsr --ntasks-per-node=1 --requeue --open-mode=append --signal=B:USR1@60
set -e
most_requeues=30
restarts=${SLURM_RESTART_COUNT:-0}
cpus=${SLURM_CPUS_PER_TASK:?give sbatch --cpus-per-task, the cores to use on each node}
if [ -f .venv/bin/activate ]; then source .venv/bin/activate; fi

port=$(python - <<'END'
import socket

from jdsr.cluster.session import ClusterSettings
from jdsr.errors import JdsrError, short_errors
from jdsr.settings import Params

with short_errors():
    if Params().get(ClusterSettings, "runtime.cluster").address != "auto":
        raise JdsrError("runtime.cluster.address: set it to auto, or this job's nodes would go unused")
print(socket.create_server(("", 0)).getsockname()[1])
END
)
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_REPORT_URL=nowhere
address=$(hostname):$port
# No fixed ports, since other jobs may share a node.
options=(--block --disable-usage-stats --min-worker-port=0 --max-worker-port=0 --dashboard-agent-listen-port=0)

folder=$(mktemp -d /tmp/jdsrXXXXXX)
trap 'kill $(jobs -p) 2>/dev/null || true; rm -rf "$folder"' EXIT
# Slurm sends this a minute before the time limit. The next job goes on from the last checkpoint.
trap 'if ((restarts < most_requeues)); then scontrol requeue "$SLURM_JOB_ID"; fi; wait' USR1
# DVC knows a lock's holder by its process number, which on this node may be another's.
if ((restarts)); then rm -f .dvc/tmp/rwlock; fi

# The head takes no work. It asks the clouds' metadata addresses who hosts it, unless its HOME holds this file.
echo '{}' >"$folder/ray_bootstrap_config.yaml"
PYTHONUSERBASE=${PYTHONUSERBASE:-$HOME/.local} HOME=$folder ray start "${options[@]}" --head --port="$port" \
  --num-cpus=0 --num-gpus=0 --object-store-memory=268435456 --include-dashboard=false --temp-dir="$folder" >/dev/null &
until [ -f "$folder/ray_current_cluster" ]; do kill -0 $!; sleep 0.5; done

{
  srun --cpus-per-task="$cpus" --kill-on-bad-exit \
    ray start "${options[@]}" --address="$address" --num-cpus="$cpus" --object-store-memory=268435456 >/dev/null || true
  kill $$  # or a node on which Ray cannot start would be waited for until the time limit
} &

export RAY_ADDRESS=$address
python - <<'END'
import os
import time

import ray

ray.init("auto", logging_level="ERROR")
while sum("CPU" in node["Resources"] for node in ray.nodes()) < int(os.environ["SLURM_JOB_NUM_NODES"]):
    time.sleep(0.5)
END

dvc repro "$@" &
wait $!  # during which, unlike during a command, the traps can run
