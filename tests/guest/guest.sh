# shellcheck shell=bash
# What the scripts that boot a guest share. They work in the folder `guest` of a build. The guest is
# emulated, so its times mean nothing.

# Unpacks Debian's kernel as vmlinuz, and the modules that any guest may need under lib/modules.
fetch_kernel() {
	[[ ! -e vmlinuz || ! -d lib/modules ]] || return 0
	rm -f linux-image-*.deb
	apt-get download "$(apt-cache depends linux-image-amd64 | awk '/Depends/ { print $2; exit }')"
	dpkg --fsys-tarfile linux-image-*.deb | tar -x --wildcards './boot/vmlinuz*' \
		'*/modules.builtin*' '*/modules.order' \
		'*/kernel/'{crypto,lib,fs/{9p,configfs,fscache,netfs},net/{9p,ipv4,ipv6}}'/*' \
		'*/kernel/drivers/'{infiniband/{core,sw},virtio}'/*' '*/kernel/drivers/net/veth.*'
	mv boot/vmlinuz* vmlinuz
	rm linux-image-*.deb
}

# new_root INIT makes the folder `root`, with BusyBox and the guest's first process.
new_root() {
	rm -rf root
	mkdir -p root/{bin,dev,proc,sys,tmp}
	cp /bin/busybox root/bin
	cp "$1" root/init
}

# boot SECONDS QEMU-OPTION... shows the guest's output from the line `begin` on, and succeeds if
# that has the line `passed`.
boot() {
	(cd root && find . | cpio --quiet -o -H newc) >initramfs
	timeout "$1" qemu-system-x86_64 -accel tcg -cpu Nehalem -nic none -nographic -no-reboot -m 2G \
		"${@:2}" -kernel vmlinuz -initrd initramfs -append "console=ttyS0 loglevel=1 panic=-1" \
		</dev/null | sed -un 's/\r//g; /^begin/,$p' | tee log
	grep -qx passed log
}
