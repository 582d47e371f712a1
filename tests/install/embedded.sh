#!/usr/bin/env bash
# Configures a project that fetches Tutti from a git URL, and compares it with the same project
# without Tutti. Then builds and runs it, unless the argument is --configure-only.
# shellcheck source=tests/install/common.sh
. "$(dirname -- "$0")/common.sh"

# configure FOLDER [CMAKE-OPTION...]
configure() { step cmake -S "$here/embedded" -B "$work/$1" "${@:2}"; }

# Without Tutti's own entries, and what any subproject or download adds.
cache() {
	grep -E '^\w' "$work/$1/CMakeCache.txt" | sed "s,$work/$1,,g" |
		grep -viE '^([^=]*tutti|URL:|GIT_|CMAKE_NUMBER_OF_MAKEFILES:|prefix_result:INTERNAL)'
}

compile_command() {
	ninja -C "$work/$1" -t commands program | grep -e '-c .*/program\.c$' | tr -s ' '
}

publish_source
configure alone
configure user -DURL="file://$work/source"

same "embedding Tutti leaves a project's cache as it was" "$(cache user)" "$(cache alone)"
same "and adds only the public headers to its flags" \
	"$(compile_command user | sed "s, -I$work/user/_deps/tutti-src/include , ,")" "$(compile_command alone)"
same "it defines the library and the command, and no other target" \
	"$(ninja -C "$work/user" -t targets all | grep -oP 'tutti-build/.*CMakeFiles/\K[^/]+(?=\.dir/)' | sort -u | xargs)" \
	"tutti_command tutti_objects"
none "it installs nothing" "$(grep -r --include cmake_install.cmake 'file(INSTALL' "$work/user")"
[[ ${1-} != --configure-only ]] || exit 0

configure user -DTUTTI_STATIC=ON -DTUTTI_MPI=ON
step cmake --build "$work/user"
tutti=$work/user/_deps/tutti-build/tutti
sums "the project's program runs" "$tutti" run -n 2 "$work/user/program"
sums "with the static library too" "$tutti" run -n 2 "$work/user/program_static"
TUTTI_TRANSPORT=mpi UCX_TLS=self,sm sums "and over MPI" mpirun.mpich -n 2 "$work/user/program"
