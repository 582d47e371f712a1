#!/usr/bin/env bash
# Usage: run.sh PROGRAMS SECONDS. Runs each fuzzer in the folder PROGRAMS for SECONDS. The corpus is
# kept there, so that a later run goes on from it, and so is an input that fails.
set -euo pipefail

cd -- "$1"
targets=(frames cells handshake sessions store)
mkdir -p "${targets[@]}"
./fuzz_seeds

for target in "${targets[@]}"; do
	if ! "./fuzz_$target" -max_total_time="$2" -max_len=16384 -timeout=60 -print_funcs=0 \
		-artifact_prefix="$PWD/$target-" "$target" &>"$target.log"; then
		grep -v '^#[0-9]' "$target.log" | tail -n 80 >&2
		echo "To see it again, run $PWD/fuzz_$target on the file named above." >&2
		exit 1
	fi
	sed -nE "s/^#([0-9]+)\s+DONE\s+cov: ([0-9]+).*/$target: \1 inputs, \2 edges/p" "$target.log"
done
