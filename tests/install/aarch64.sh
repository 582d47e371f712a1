#!/usr/bin/env bash
# Cross-compiles and installs Tutti for aarch64, against Debian's libraries for it, and runs a
# program and the tests of the kernels and of shared memory under qemu-user.
# shellcheck source=tests/install/common.sh
. "$(dirname -- "$0")/common.sh"

sysroot=$work/sysroot
files='runtime/copy|coll/(kernels.*|model/.*|reference|same_bits|hands_off|fast_path)|time_limit'
export PKG_CONFIG_SYSROOT_DIR=$sysroot QEMU_LD_PREFIX=$sysroot
export PKG_CONFIG_LIBDIR=$sysroot/usr/lib/aarch64-linux-gnu/pkgconfig:$sysroot/usr/share/pkgconfig

# Criterion and `tutti run` start further programs, so the kernel must know the emulator. It is told
# in a user namespace, which has had its own table of formats since Linux 6.7.
# shellcheck disable=SC2016
emulated=(unshare --map-root-user --mount sh -ec '
	mount -t binfmt_misc none "$0"
	printf %s ":aarch64:M:18:\xb7\x00::$1:F" >"$0/register"
	shift
	exec "$@"' "$work/formats" "$work/qemu/usr/bin/qemu-aarch64")

# Debian 13's emulator, which is static. In Debian 12's, a fork of several threads can start no more.
step mmdebstrap --variant=extract --include=qemu-user trixie "$work/qemu"

# Unpacked, not installed: Criterion for aarch64 would displace this machine's.
step mmdebstrap --variant=extract --architectures=arm64 \
	--include=libc6-dev,liburing-dev,libssl-dev,libcriterion-dev \
	--include=libuv1-dev,libevent-dev,libglib2.0-dev,zlib1g-dev bookworm "$sysroot"
mkdir "$work/formats"

step cmake -S "$root" -B "$work/build" -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
	-DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc -DCMAKE_SYSROOT="$sysroot" -DTUTTI_WERROR=ON \
	-DCMAKE_FIND_ROOT_PATH_MODE_PROGRAM=NEVER -DTUTTI_LTO=OFF -DTUTTI_MPI=OFF -DTUTTI_CUDA_HEADERS=OFF \
	-DTUTTI_TESTS=ON -DTUTTI_TEST_FILES="^($files)\.c"
step cmake --build "$work/build" --target tutti_command tutti_static tutti_tests
step cmake --install "$work/build" --prefix "$work/prefix"
step test -s "$work/prefix/share/man/man1/tutti.1"

installed=$(PKG_CONFIG_SYSROOT_DIR='' PKG_CONFIG_PATH=$work/prefix/lib/pkgconfig shared_flags)
build_program program "$installed" aarch64-linux-gnu-gcc --sysroot="$sysroot"
TUTTI_TRANSPORT=shm sums "a program for aarch64, over shared memory" \
	"${emulated[@]}" "$work/prefix/bin/tutti" run -n 2 "$work/program"
"${emulated[@]}" "$work/build/tests/tutti_tests" --jobs "$CMAKE_BUILD_PARALLEL_LEVEL"
