#!/usr/bin/env bash
# coverage.sh [CRITERION-ARGUMENT...] runs the tests on an instrumented library in build/coverage,
# prints the share of each folder's lines that ran, and fails if one is under the floor.
set -euo pipefail

floor=90 # percent
folders=(runtime net coll gpu diag world workers)

cd "$(dirname -- "$(readlink -f -- "${BASH_SOURCE[0]}")")/.."
build=build/coverage

cmake -G Ninja -B $build -DCMAKE_C_COMPILER=gcc -DCMAKE_BUILD_TYPE=None -DCMAKE_C_FLAGS=-Og \
	-DTUTTI_TESTS=ON -DTUTTI_LTO=OFF -DTUTTI_COVERAGE=ON >/dev/null
ninja -C $build -j "${JOBS:-$(nproc)}" tutti_tests

status=0
find $build -name '*.gcda' -delete
$build/tests/tutti_tests "$@" || status=1
gcovr --root . --csv $build/lines.csv --txt $build/missed.txt "${folders[@]/#/--filter=}" \
	$build/CMakeFiles/tutti_objects.dir

for folder in "${folders[@]}"; do
	if [[ $folder == gpu ]] && ! grep -q WITH_CUDA_HEADERS $build/compile_commands.json; then
		echo "gpu/     is not measured: its tests need the headers of CUDA and NCCL"
		continue
	fi
	awk -F, -v folder="$folder/" -v floor=$floor '
		index($1, folder) == 1 { lines += $2; ran += $3 }
		END {
			share = lines ? 100 * ran / lines : 0
			printf "%-8s %5.1f%%  %d of %d lines%s\n", folder, share, ran, lines,
				share < floor ? ", which is under " floor "%" : ""
			exit share < floor
		}' $build/lines.csv || status=1
done
echo "The lines that did not run are listed in $build/missed.txt"
exit $status
