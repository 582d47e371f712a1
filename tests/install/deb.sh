#!/usr/bin/env bash
# Installs the Debian packages with apt in a fresh Debian, which shows whether their dependencies
# are enough, and runs programs on them there.
# shellcheck source=tests/install/root.sh
. "$(dirname -- "$0")/root.sh"

apt() {
	step "${in_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get --yes --no-install-recommends "$@"
}

mpis() { find "$work/root/usr/lib" -name 'libmpi.so.*' -o -name 'libmpich.so.*' | sed 's,.*/,,; s/\..*//' | sort -u; }

build_debs
rm -rf -- "$work/build"
make_root
cp "$work"/debs/*.deb "$here/program.c" "$work/root/tmp"
suffix=_${version}_$(dpkg --print-architecture).deb

apt update
apt install "/tmp/tutti$suffix"
step "${in_root[@]}" timeout 120 tutti bench -n 2 --sizes 8,1M
echo "ok: the command sums on two ranks, with no more than the package depends on"
none "which is no MPI" "$(mpis)"

apt install gcc libc6-dev pkgconf
# shellcheck disable=SC2016
step "${in_root[@]}" sh -c 'gcc /tmp/program.c -o /tmp/program $(pkg-config --cflags --libs tutti)'
sums "a program that is built there" "${in_root[@]}" tutti run -n 2 /tmp/program

apt install "/tmp/tutti-mpich$suffix"
same "a plug-in brings only its own MPI" "$(mpis)" libmpich
apt install mpich
sums "the program runs over it" \
	"${in_root[@]}" env TUTTI_TRANSPORT=mpi UCX_TLS=self,sm mpirun.mpich -n 2 /tmp/program

apt purge tutti
none "apt removes all of them again" "$(find "$work/root/usr" -iname '*tutti*')"
