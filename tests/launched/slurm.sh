#!/bin/sh
# slurm.sh COMMAND runs the command line in a Slurm cluster that lives in the current folder. Its
# nodes, node08 and node09, are this network namespace and the one on descriptor $HOST1_FD. The
# script is the first process of a PID namespace, so the daemons end with it.
set -eu

[ $$ = 1 ] || exec unshare --pid --fork --kill-child --mount-proc --uts "$0" "$@"
hostname node08
PATH=$PATH:/usr/sbin
export SLURM_CONF="$PWD/slurm.conf"
chmod 755 .
mkdir state node08 node09

cat >slurm.conf <<EOF
ClusterName=test
SlurmctldHost=node08
SlurmUser=root
AuthInfo=socket=$PWD/munge.socket
StateSaveLocation=$PWD/state
SlurmdSpoolDir=$PWD/%n
TmpFS=$PWD/%n
SlurmctldPidFile=$PWD/slurmctld.pid
SlurmdPidFile=$PWD/%n.pid
ProctrackType=proctrack/pgid
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SlurmdParameters=config_overrides
ReturnToService=2
MessageTimeout=60
NodeName=node[08-09] CPUs=4
PartitionName=all Nodes=ALL Default=YES State=UP
EOF

mungekey --create --keyfile="$PWD/munge.key"
munged --force --key-file="$PWD/munge.key" --socket="$PWD/munge.socket" \
	--pid-file="$PWD/munge.pid" --log-file="$PWD/munge.log" --seed-file="$PWD/munge.seed"
slurmctld -D >slurmctld.log 2>&1 &
slurmd -D -N node08 >node08.log 2>&1 &
nsenter --net=/proc/self/fd/"$HOST1_FD" slurmd -D -N node09 >node09.log 2>&1 &

tries=0
until [ "$(sinfo --noheader --states=idle --responding --format=%D 2>/dev/null)" = 2 ]; do
	tries=$((tries + 1))
	[ $tries -lt 300 ] || { tail ./*.log >&2 && exit 1; }
	sleep 0.2
done
sh -ec "$1"
