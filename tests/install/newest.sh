#!/usr/bin/env bash
# Builds Tutti with the newest liburing that conda-forge has, and runs the tests of the
# code that calls it.
# shellcheck source=tests/install/common.sh
. "$(dirname -- "$0")/common.sh"

command -v micromamba >/dev/null || fail "this needs micromamba"
step micromamba create --yes --prefix "$work/newest" --override-channels --channel conda-forge liburing
export PKG_CONFIG_PATH=$work/newest/lib/pkgconfig
echo "liburing $(pkg-config --modversion liburing)"

step cmake -S "$root" -B "$work/build" -DTUTTI_WERROR=ON -DTUTTI_LTO=OFF -DTUTTI_TESTS=ON \
	-DTUTTI_TEST_FILES='^(runtime/loop|net/(address|connector|hosts|stage|init|fallbacks)|time_limit)\.c'
step cmake --build "$work/build" --target tutti_tests tutti_command
same "the library loads it" \
	"$(ldd "$work/build/libtutti.so" | grep -oP "liburing(?=.* => $work/newest/)" | sort | xargs)" \
	"liburing"

build_program program "-I$root/include -L$work/build -Wl,-rpath,$work/build -ltutti" gcc
TUTTI_TRANSPORT=tcp sums "a program runs over TCP" "$work/build/tutti" run -n 2 "$work/program"
"$work/build/tests/tutti_tests"
