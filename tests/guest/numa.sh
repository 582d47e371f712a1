#!/usr/bin/env bash
# numa.sh BUILD boots Debian's kernel under QEMU with 16 CPUs, 4 caches and 2 NUMA nodes, and runs
# numa_init.sh there with BUILD's `tutti`. The guest is emulated, so its times mean nothing.
set -euo pipefail

build=$1 here=$(dirname -- "$(readlink -f -- "${BASH_SOURCE[0]}")")
guest=$build/guest root=$build/guest/root

mkdir -p "$guest"
cd "$guest"
if [[ ! -e vmlinuz ]]; then
	apt-get download "$(apt-cache depends linux-image-amd64 | awk '/Depends/ { print $2; exit }')"
	dpkg --fsys-tarfile linux-image-*.deb | tar -xO --wildcards './boot/vmlinuz*' >vmlinuz.part
	mv vmlinuz.part vmlinuz
	rm linux-image-*.deb
fi

rm -rf -- "$root"
mkdir -p "$root"/{bin,dev,proc,sys,tmp}
cp /bin/busybox "$build/tutti" "$root/bin"
cp "$here/numa_init.sh" "$root/init"
ldd "$build/tutti" | grep -o '/[^ ]*' | xargs cp -L --parents -t "$root"
(cd "$root" && find . | cpio --quiet -o -H newc) >initramfs

timeout 900 qemu-system-x86_64 -accel tcg -cpu Nehalem -nic none -nographic -no-reboot -m 2G \
	-smp 16,sockets=4,cores=4 \
	-object memory-backend-ram,id=a,size=1G -numa node,cpus=0-7,memdev=a \
	-object memory-backend-ram,id=b,size=1G -numa node,cpus=8-15,memdev=b \
	-kernel vmlinuz -initrd initramfs -append "console=ttyS0 loglevel=1 panic=-1" </dev/null |
	tr -d '\r' | sed -n '/^begin/,$p' | tee log
grep -qx passed log
