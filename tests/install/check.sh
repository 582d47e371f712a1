#!/usr/bin/env bash
# Builds and installs Tutti as a user would, deletes the build, moves the prefix, and then runs
# two-rank programs that are built against it with pkg-config and with CMake.
set -euo pipefail

here=$(dirname -- "$(readlink -f -- "$0")")
work=$(mktemp -d)
prefix=$work/moved
strict=(-pedantic -Wall -Wextra -Werror)
trap 'rm -rf -- "$work"' EXIT
unset LD_LIBRARY_PATH DESTDIR
export CMAKE_GENERATOR=Ninja CMAKE_BUILD_PARALLEL_LEVEL=${JOBS:-$(nproc)}

fail() {
	printf 'FAILED: %s\n' "$*" >&2
	exit 1
}

step() {
	"$@" >"$work/log" 2>&1 || fail "$*"$'\n'"$(cat "$work/log")"
}

# same WHAT GOT WANTED
same() {
	[[ -n $3 && $2 == "$3" ]] || fail "$1"$'\n'"$(diff <(echo "$3") <(echo "$2"))"
	echo "ok: $1"
}

# sums WHAT PROGRAM
sums() {
	local output
	output=$(timeout 120 "$prefix/bin/tutti" run -n 2 "$2" | sort) || fail "$1"
	same "$1" "$output" "$(printf "rank %d of 2, version $version: 21\n" 0 1)"
}

step cmake -S "$here/../.." -B "$work/build"
step cmake --build "$work/build"
step cmake --install "$work/build" --prefix "$work/prefix"
rm -rf -- "$work/build"
mv "$work/prefix" "$prefix"

library=$(find "$prefix" -name libtutti.so)
export PKG_CONFIG_PATH=${library%/*}/pkgconfig
version=$(pkg-config --modversion tutti)

same "the command runs" "$("$prefix/bin/tutti" --version)" "tutti $version"
same "the library has a SONAME" \
	"$(objdump -p "$library" | awk '$1 == "SONAME" { print $2 }')" "libtutti.so.${version%%.*}"
same "it exports what the headers declare, and nothing else" \
	"$(nm -D --defined-only --without-symbol-versions "$library" | awk '$2 != "A" { print $3 }' | sort)" \
	"$(cat "$prefix"/include/tutti/*.h | grep -v '^#' | tr '\n' ' ' |
		grep -oP 'TUTTI_API [^(;]*\b\Ktutti_\w+(?=\()' | sort)"

for header in "$prefix"/include/tutti/*.h; do
	flags=(-I "$prefix/include" "${strict[@]}" -fsyntax-only)
	case ${header##*/} in
	libuv.h) flags+=(-D_POSIX_C_SOURCE=200809L) ;; # uv.h itself needs it
	glib.h) read -ra flags <<<"${flags[*]} $(pkg-config --cflags glib-2.0)" ;;
	esac
	step gcc -std=c11 "${flags[@]}" -x c - <<<"#include <tutti/${header##*/}>"
	step g++ -std=c++17 "${flags[@]}" -x c++ - <<<"#include <tutti/${header##*/}>"
done
echo "ok: each header stands alone, in C and in C++"

read -ra flags <<<"$(pkg-config --cflags --libs tutti)"
step gcc -std=c11 "${strict[@]}" -o "$work/c" "$here/program.c" "${flags[@]}"
sums "C11 with pkg-config" "$work/c"
step g++ -std=c++17 "${strict[@]}" -o "$work/cxx" -x c++ "$here/program.c" "${flags[@]}"
sums "C++17 with pkg-config" "$work/cxx"

declare -A modules=([mpich]=mpich [openmpi]=ompi-c)
for mpi in mpich "openmpi --allow-run-as-root --oversubscribe --mca btl self,vader"; do
	read -ra launcher <<<"mpirun.$mpi"
	if ! pkg-config --exists "${modules[${mpi%% *}]}"; then
		echo "skipped: ${mpi%% *} is not installed"
		continue
	fi
	step env TUTTI_TRANSPORT=mpi UCX_TLS=self,sm timeout 120 "${launcher[@]}" -n 2 "$work/c"
	echo "ok: the plug-in for ${mpi%% *} is found beside the library"
done
! objdump -p "$library" | grep 'NEEDED.*mpi' || fail "the library links an MPI"

step cmake -S "$here" -B "$work/user" -DCMAKE_PREFIX_PATH="$prefix"
step cmake --build "$work/user"
sums "C11 with CMake" "$work/user/program_c"
sums "C++17 with CMake" "$work/user/program_cxx"
