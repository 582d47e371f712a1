# A fresh Debian 12 with nothing but its essential packages and apt.
# shellcheck shell=bash
# shellcheck source=tests/install/common.sh
. "$(dirname -- "${BASH_SOURCE[0]}")/common.sh"

make_root() {
	((EUID == 0)) || fail "debootstrap needs root"
	step debootstrap --variant=minbase bookworm "$work/root"
	# How this machine reaches the archive, and its own name.
	apt-config dump | sed -nE '/^Acquire::(Check-|https?::)/p' >"$work/root/etc/apt/apt.conf.d/host"
	cp /etc/hosts "$work/root/etc"
	printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$work/root/usr/sbin/policy-rc.d" # no daemons
}

# The command that runs a program there. Its mounts and processes end with it. It is no chroot, in
# which the kernel refuses user namespaces.
# shellcheck disable=SC2016,SC2034
in_root=(unshare --mount --pid --fork --kill-child sh -ec '
	mount --bind "$0" "$0"
	cd "$0"
	mount -t proc proc proc
	mount --rbind /sys sys
	mount --rbind /dev dev
	pivot_root . mnt
	umount --lazy /mnt
	env -i HOME=/root PATH=/usr/sbin:/usr/bin ${JOBS:+JOBS=$JOBS} "$@"' "$work/root")
