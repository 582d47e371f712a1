# What the scripts in this folder share. Each works in a temporary folder outside the checkout.
# shellcheck shell=bash
set -euo pipefail

here=$(dirname -- "$(readlink -f -- "${BASH_SOURCE[0]}")")
root=${here%/tests/install}
version=$(awk '$2 ~ /^TUTTI_VERSION_/ { print $3 }' "$root/include/tutti/base.h" | paste -sd.)
strict=(-pedantic -Wall -Wextra -Werror)
work=$(mktemp -d)
trap 'rm -rf --one-file-system -- "$work"' EXIT
unset LD_LIBRARY_PATH DESTDIR PYTHONPATH
export CMAKE_GENERATOR=Ninja CMAKE_BUILD_PARALLEL_LEVEL=${JOBS:-$(nproc)}

fail() {
	printf 'FAILED: %s\n' "$*" >&2
	exit 1
}

# Shows a command's output only if it fails.
step() {
	"$@" >"$work/log" 2>&1 || fail "$*"$'\n'"$(cat "$work/log")"
}

# same WHAT GOT WANTED
same() {
	[[ -n $3 && $2 == "$3" ]] || fail "$1"$'\n'"$(diff <(echo "$3") <(echo "$2"))"
	echo "ok: $1"
}

# none WHAT FOUND
none() {
	[[ -z $2 ]] || fail "$1"$'\n'"$2"
	echo "ok: $1"
}

# sums WHAT COMMAND... expects what two ranks of program.c print.
sums() {
	local output
	output=$(timeout 120 "${@:2}" | sort) || fail "$1"
	same "$1" "$output" "$(printf "rank %d of 2, version $version: 21\n" 0 1)"
}

# build [CMAKE-OPTION...] configures $work/build, or does so again, and builds it.
build() {
	step cmake -S "$root" -B "$work/build" -DTUTTI_WERROR=ON "$@"
	step cmake --build "$work/build"
}

# build_program FILE FLAGS COMPILER [ARGUMENT...] compiles program.c into $work/FILE. FLAGS are
# what pkg-config has printed.
build_program() {
	local flags
	read -ra flags <<<"$2"
	step "${@:3}" "${strict[@]}" -o "$work/$1" "$here/program.c" "${flags[@]}"
}

run_path() { echo "-Wl,-rpath,$(pkg-config --variable=libdir tutti)"; }
shared_flags() { echo "$(pkg-config --cflags --libs tutti) $(run_path)"; }
static_flags() { pkg-config --cflags --libs --static tutti; }

# Copies the checkout as it is now, with what is not committed, into $work/source.
copy_source() {
	mkdir "$work/source"
	tar -C "$root" --anchored --exclude './build*' --exclude ./.git --exclude ./shared -c . |
		tar -C "$work/source" -x
}

# Makes that copy a repository, at file://$work/source.
publish_source() {
	local git=(env GIT_CONFIG_GLOBAL=/dev/null git -C "$work/source")
	copy_source
	step "${git[@]}" init --initial-branch main
	step "${git[@]}" add --all
	step "${git[@]}" -c user.name=test -c user.email=test@localhost commit --message Copy
}

# Makes the Debian packages in $work/debs, as docs/install.md says.
build_debs() {
	build -DCMAKE_INSTALL_PREFIX=/usr
	step cpack --config "$work/build/CPackConfig.cmake" -B "$work/debs"
}
