#!/usr/bin/env bash
# Builds Tutti once, installs it and packs it as a user would, deletes the build, and then checks
# what was installed and runs two-rank programs that are built against it.
# shellcheck source=tests/install/libraries.sh
. "$(dirname -- "$0")/libraries.sh"

declare -A mpi_modules=([mpich]=mpich [openmpi]=ompi-c)

check_manual() {
	local page=$prefix/share/man/man1/tutti.1
	same "the command runs" "$("$prefix/bin/tutti" --version)" "tutti $version"
	same "its manual page says what its help says (./dev man makes it again)" \
		"$(grep -v '^\.TH' "$page")" \
		"$(awk -v tutti="$prefix/bin/tutti" -f "$root/tools/manual.awk" | grep -v '^\.TH')"
	step mandoc -Tlint -Wwarning "$page"
}

check_cmake() {
	step cmake -S "$here/found" -B "$work/user" -DCMAKE_PREFIX_PATH="$prefix"
	step cmake --build "$work/user"
	runs "C11 with CMake" user/program_c
	runs "C++17 with CMake" user/program_cxx
	runs "the static library with CMake" user/program_static
}

check_plugins() {
	local mpi launcher program
	none "the library links no MPI" "$(objdump -p "$libdir/libtutti.so" | grep 'NEEDED.*mpi')"
	for mpi in mpich "openmpi --allow-run-as-root --oversubscribe --mca btl self,vader"; do
		read -ra launcher <<<"mpirun.$mpi"
		if ! pkg-config --exists "${mpi_modules[${mpi%% *}]}"; then
			echo "skipped: ${mpi%% *} is not installed"
			continue
		fi
		for program in c static; do
			step env TUTTI_TRANSPORT=mpi UCX_TLS=self,sm timeout 120 "${launcher[@]}" -n 2 "$work/$program"
		done
		echo "ok: the shared and the static library find the plug-in for ${mpi%% *}"
	done
}

# with_other_structs NAME SED-SCRIPT builds other_release.c against headers that the script has edited.
with_other_structs() {
	cp -r "$prefix/include" "$work/$1.include"
	sed -Ei "/^typedef struct tutti_(options|config) \{/,/^\}/ { $2 }" "$work/$1.include"/tutti/*.h
	step gcc -std=gnu11 "${strict[@]}" "-D${1^^}" -I "$work/$1.include" -o "$work/$1" \
		"$here/other_release.c" "$libdir/libtutti.so" "-Wl,-rpath,$libdir"
}

check_other_releases() {
	with_other_structs older 's/^(typedef struct tutti_options .)/\1 size_t size; int64_t timeout_ms;/
		s/^(typedef struct tutti_config .)/\1 size_t size; int rank, world_size;/
		/^(typedef|\})/! d'
	runs "a program with a shorter tutti_options and tutti_config" older
	with_other_structs newer 's/^\}/\tint64_t later;\n}/'
	runs "one with longer ones, whose new fields are refused unless they are zero" newer
}

depends() { dpkg-deb --field "$work/debs/$1"_*.deb Depends | sed -E 's/ \([^)]*\)//g; s/, /\n/g'; }

check_debs() {
	local mpi packed
	same "the Debian package depends on what the library links" \
		"$(depends tutti | sed -E 's/-?[0-9].*//' | sort -u | xargs)" "libc libssl liburing"
	for mpi in "${!mpi_modules[@]}"; do
		pkg-config --exists "${mpi_modules[$mpi]}" || continue
		same "tutti-$mpi depends on that package and one MPI" \
			"$(depends "tutti-$mpi" | grep -oE 'tutti|openmpi|mpich' | sort -u | xargs)" "$mpi tutti"
	done
	step dpkg-deb --extract "$work"/debs/tutti_*.deb "$work/unpacked"
	packed=$(find "$work/unpacked/usr/lib" -name libtutti.so -printf %h)
	build_program packed "$(PKG_CONFIG_PATH=$packed/pkgconfig shared_flags)" gcc
	LD_LIBRARY_PATH=$packed sums "a program on the unpacked Debian package" \
		"$work/unpacked/usr/bin/tutti" run -n 2 "$work/packed"
}

build "-DCMAKE_C_FLAGS_RELWITHDEBINFO=-O2 -DNDEBUG" # no check needs debug information
install_and_move
if command -v dpkg-shlibdeps >/dev/null; then build_debs; fi
rm -rf -- "$work/build"

check_manual
check_symbols
check_headers gcc g++
check_programs gcc g++ -fsanitize=address,undefined -fno-sanitize-recover=all
build_program all_static "$(static_flags)" gcc -static
runs "a program that is static as a whole" all_static
build_program static_pie "$(static_flags)" gcc -static-pie
runs "one that is also position-independent" static_pie
check_cmake
check_plugins
check_other_releases
python3 -B "$here/abi.py" check "$prefix/include" "$libdir/libtutti.so"
python3 -B "$here/abi_changes.py"
if [[ -d $work/debs ]]; then check_debs; else echo "skipped: Debian packages need dpkg-dev"; fi
