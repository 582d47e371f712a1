#!/bin/busybox sh
# shellcheck shell=dash
# The first process of the guest that rdma.sh starts. It makes the soft-RoCE device rxe0, and runs
# the checks among the host's files.
/bin/busybox --install -s /bin
printf '\nbegin\n'
while read -r module; do insmod "/modules/$module"; done </order
{ read -r checks && read -r build; } </arguments

mkdir /host
mount -t 9p -o trans=virtio,version=9p2000.L,ro,cache=loose,msize=512000 host /host
mount -t proc proc /host/proc
mount -t sysfs sysfs /host/sys
mount -t devtmpfs dev /host/dev
ln -s /proc/self/fd /host/dev/fd
mkdir /host/dev/shm
mount -t tmpfs shm /host/dev/shm

# The build may be under /tmp, so that folder is made writable in a way that keeps it in view.
mkdir /build
mount -o bind "/host$build" /build
cp "/host$checks" /host/dev/shm/checks
mount -t tmpfs tmp /host/tmp
mkdir -p "/host$build"
mount -o bind /build "/host$build"

export PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME=/tmp
ulimit -l unlimited
hostname guest
chroot /host /bin/sh -ec '
	ip link set lo up
	ip link add roce0 type veth peer name roce1
	ip address add 10.7.0.1/24 dev roce0
	ip link set roce0 up
	ip link set roce1 up
	rdma link add rxe0 type rxe netdev roce0' &&
	chroot /host /bin/bash /dev/shm/checks "$build" && echo passed
reboot -f
