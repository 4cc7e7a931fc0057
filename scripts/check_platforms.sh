#!/usr/bin/env bash
# The checks that are too slow for CI: launches from a git URL, installations by pip, Apptainer, conda and a one-node Slurm.
# NEWEST_NEXTFLOW may name a second engine to run the demo with. NF_CORE_MODULES may name a clone of nf-core/modules,
# whose schemas nf-core's linter needs; the linter must then be on PATH.
# It needs root, podman or docker, apptainer and micromamba on PATH, and Debian's slurmctld, slurmd, slurm-client and
# munge. It starts a private Slurm instance and stops it on exit. Arguments are passed to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
make engine
export PATH="$PWD/.venv/bin:$PATH:$PWD/.tools/bin"

temp_directory="$(mktemp -d)"
daemon_pids=()
trap 'kill "${daemon_pids[@]}"; wait; rm -r "$temp_directory"' EXIT
chmod 755 "$temp_directory"
export SLURM_CONF="$temp_directory/slurm.conf"
cat > "$SLURM_CONF" <<CONF
ClusterName=check
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$temp_directory/munge.socket
StateSaveLocation=$temp_directory/state
SlurmdSpoolDir=$temp_directory/spool
SlurmctldPidFile=$temp_directory/slurmctld.pid
SlurmdPidFile=$temp_directory/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=4 RealMemory=8000
PartitionName=all Nodes=localhost Default=YES State=UP
CONF

mungekey --create --keyfile "$temp_directory/munge.key"
munged --foreground --force --key-file "$temp_directory/munge.key" --socket "$temp_directory/munge.socket" \
    --pid-file "$temp_directory/munged.pid" --seed-file "$temp_directory/munged.seed" 2> "$temp_directory/munged.log" &
daemon_pids+=($!)
timeout 30 sh -c "until [ -S '$temp_directory/munge.socket' ]; do sleep 0.2; done"
slurmctld -D &> "$temp_directory/slurmctld.log" &
daemon_pids+=($!)
slurmd -D -N localhost &> "$temp_directory/slurmd.log" &
daemon_pids+=($!)
timeout 60 sh -c 'until sinfo --noheader 2> /dev/null | grep -q idle; do sleep 1; done' || { tail "$temp_directory"/*.log; exit 1; }

METHCENSUS_REQUIRE_PIPELINE=1 pytest tests/pipeline/check_platforms.py tests/pipeline/check_nf_core.py "$@"
