# shellcheck shell=bash
# The job array under a real single-node Slurm. tests/install/run starts it in the booted root.
# shellcheck source=tests/install/common.sh
source /check/common.sh

step "Installing Slurm and Pleat"
mkdir -p /etc/slurm
cat >/etc/slurm/slurm.conf <<'CONF'
ClusterName=check
SlurmctldHost=node
SlurmUser=slurm
StateSaveLocation=/var/lib/slurm/slurmctld
SlurmdSpoolDir=/var/lib/slurm/slurmd
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/affinity
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
ReturnToService=2
SlurmdParameters=config_overrides
NodeName=node CPUs=2
PartitionName=all Nodes=node Default=YES
CONF
# As on a cluster, the client is installed but its service does not run.
systemctl mask --quiet pleat
install iproute2
# Slurm resolves no name on a host whose only address is 127.0.0.1.
ip address add 127.0.0.2/8 dev lo
install slurm-wlm munge /check/pleat*_*.deb
systemctl restart munge slurmctld slurmd
eventually sh -c 'sinfo -h -o %T | grep -x idle'
sinfo --version
serve_water 2

step "Three tasks, two at a time, for two units"
job=$(as_user PLEAT_ASSIGNMENT_SERVERS=http://127.0.0.1:8080 PLEAT_TRUST_ROOT=/check/root.pem PLEAT_MAX_UNITS=1 \
  sbatch --parsable --array=0-2 --gres=none --cpus-per-task=1 /usr/share/doc/pleat/examples/slurm-array.sh)
log() { cat "/home/volunteer/slurm-${job}_$1.out"; }
has_started() { log "$1" | grep 'Completed [1-9][0-9][0-9][0-9] out of'; }
eventually has_started 0
squeue

step "Task 0 is cancelled in mid-unit, and another continues its unit"
scancel "${job}_0"
eventually sh -c '! squeue -h | grep .'
log 0 | tail -n 12
unit() { log "$1" | grep -o 'Project: 1 (Run.*)' | sed -n 1p; }
stopped=$(log 0 | steps | tail -n 1)
heir=2
[[ $(unit 1) != "$(unit 0)" ]] || heir=1
resumed=$(log $heir | steps | sed -n 1p)
echo "Task 0 last reported step $stopped of $(unit 0). Task $heir began at step $resumed of $(unit $heir)"
[[ $(unit 0) == "$(unit $heir)" ]]
((resumed >= stopped && resumed < 10000))
has_done 2
log 2 | grep 'Initialized folding slot 00: cpu:1'
[[ $(scontrol show job "$job" | grep -c JobState=COMPLETED) == 2 ]]
if compgen -G '/tmp/pleat-*'; then false; fi
echo Done
