#!/usr/bin/env bash
# numa.sh BUILD boots Debian's kernel under QEMU with 16 CPUs, 4 caches and 2 NUMA nodes, and runs
# numa_init.sh there with BUILD's `tutti`.
set -euo pipefail

build=$1 here=$(dirname -- "$(readlink -f -- "${BASH_SOURCE[0]}")")
# shellcheck source=tests/guest/guest.sh
source "$here/guest.sh"

mkdir -p "$build/guest"
cd "$build/guest"
fetch_kernel
new_root "$here/numa_init.sh"
cp "$build/tutti" root/bin
ldd "$build/tutti" | grep -o '/[^ ]*' | xargs cp -L --parents -t root

boot 900 -smp 16,sockets=4,cores=4 \
	-object memory-backend-ram,id=a,size=1G -numa node,cpus=0-7,memdev=a \
	-object memory-backend-ram,id=b,size=1G -numa node,cpus=8-15,memdev=b
