#!/usr/bin/env bash
# rdma.sh BUILD [CHECKS] boots Debian's kernel under QEMU with a soft-RoCE device, and runs the
# script CHECKS there (by default rdma_checks.sh) on a build with tests. The guest sees this
# machine's files, and cannot change them. It has no network beyond itself.
set -euo pipefail

build=$(readlink -f -- "$1") here=$(dirname -- "$(readlink -f -- "${BASH_SOURCE[0]}")")
checks=$(readlink -f -- "${2-$here/rdma_checks.sh}")
# shellcheck source=tests/guest/guest.sh
source "$here/guest.sh"

mkdir -p "$build/guest"
cd "$build/guest"
fetch_kernel
new_root "$here/rdma_init.sh"
printf '%s\n' "$checks" "$build" >root/arguments

# The modules go into the image with all that they need, in the order in which to load them.
release=$(basename lib/modules/*)
/sbin/depmod -b . "$release" 2>/dev/null
mkdir root/modules
/sbin/modprobe -d . -S "$release" --show-depends -a virtio_pci 9pnet_virtio 9p crc32_generic \
	rdma_rxe rdma_ucm ib_uverbs veth | awk '$1 == "insmod" && !seen[$2]++ { print $2 }' |
	while read -r module; do
		cp "$module" root/modules
		basename "$module"
	done >root/order

# The guest's clock counts instructions, so a busy host does not make its tests time out.
boot 3600 -icount shift=3 \
	-virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap
