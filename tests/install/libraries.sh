# Checks of an installed copy, which several scripts make with different compilers and libraries.
# shellcheck shell=bash
# shellcheck source=tests/install/common.sh
. "$(dirname -- "${BASH_SOURCE[0]}")/common.sh"

prefix=$work/moved

# Installs $work/build, and then moves the prefix. Sets `libdir`.
install_and_move() {
	step cmake --install "$work/build" --prefix "$work/prefix"
	mv "$work/prefix" "$prefix"
	libdir=$(find "$prefix" -name libtutti.so -printf %h)
	export PKG_CONFIG_PATH=$libdir/pkgconfig${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}
}

# runs WHAT FILE starts two ranks of a program in $work.
runs() { sums "$1" "$prefix/bin/tutti" run -n 2 "$work/$2"; }

check_symbols() {
	local declared
	declared=$(cat "$prefix"/include/tutti/*.h | grep -v '^#' | tr '\n' ' ' |
		grep -oP 'TUTTI_API [^(;]*\b\Ktutti_\w+(?=\()' | sort)
	same "the shared library has a SONAME" \
		"$(objdump -p "$libdir/libtutti.so" | awk '$1 == "SONAME" { print $2 }')" \
		"libtutti.so.${version%%.*}"
	same "it exports what the headers declare, and nothing else (see cmake/exports.map)" \
		"$(nm -D --defined-only "$libdir/libtutti.so" |
			awk '$2 != "A" { sub(/@@TUTTI_[0-9.]+$/, "", $3); print $3 }' | sort)" "$declared"
	same "so does the static library" \
		"$(nm -g --defined-only "$libdir/libtutti.a" | awk 'NF == 3 { print $3 }' | sort)" "$declared"
	step objdump -h "$libdir/libtutti.a"
	none "which holds no bytecode" "$(grep -E '\.(gnu\.lto_|llvm\.?(bc|lto))' "$work/log")"
}

# check_headers C-COMPILER C++-COMPILER
check_headers() {
	local header flags
	for header in "$prefix"/include/tutti/*.h; do
		flags=(-I "$prefix/include" "${strict[@]}" -fsyntax-only)
		case ${header##*/} in
		libuv.h) flags+=(-D_POSIX_C_SOURCE=200809L) ;; # uv.h itself needs it
		glib.h) read -ra flags <<<"${flags[*]} $(pkg-config --cflags glib-2.0)" ;;
		esac
		step "$1" -std=c11 "${flags[@]}" -x c - <<<"#include <tutti/${header##*/}>"
		step "$2" -std=c++17 "${flags[@]}" -x c++ - <<<"#include <tutti/${header##*/}>"
	done
	echo "ok: each header stands alone, with $1 and $2"
	none "each function that starts work has TUTTI_NODISCARD" \
		"$(grep -rP 'TUTTI_API tutti_future \*(?!tutti_retain\()' "$prefix/include")"
	same "so a dropped future draws a warning" \
		"$("$1" -I "$prefix/include" -c -o /dev/null -x c - 2>&1 \
			<<<$'#include <tutti/tutti.h>\nvoid f(void) { tutti_barrier(0, 0); }' |
			grep -oe -Wunused-result)" -Wunused-result
}

# check_programs C-COMPILER C++-COMPILER [FLAG-FOR-C++20...] leaves the programs c and static in $work.
check_programs() {
	local flags
	build_program c "$(shared_flags)" "$1" -std=c11
	runs "C11 with pkg-config and $1" c
	build_program cxx "$(shared_flags)" "$2" -std=c++17 -x c++
	runs "C++17 with pkg-config and $2" cxx
	read -ra flags <<<"$(shared_flags)"
	step "$2" -std=c++20 "${strict[@]}" -Wshadow "${@:3}" -o "$work/hpp" "$here/program.cpp" "${flags[@]}"
	runs "tutti.hpp with $2" hpp
	build_program static "$(static_flags | sed 's/-ltutti/-l:libtutti.a/') $(run_path)" "$1"
	none "a program links libtutti.a" "$(objdump -p "$work/static" | grep 'NEEDED.*tutti')"
	runs "and runs" static
}
