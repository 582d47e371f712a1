#!/usr/bin/env bash
# bundle.sh BUILD FOLDER puts all that check.sh needs into a folder of plain files.
set -euo pipefail

build=$1 bundle=$2
source=$(dirname -- "$(readlink -f -- "${BASH_SOURCE[0]}")")/../..

rm -rf -- "$bundle"
mkdir -p "$bundle"/{bin,lib,sim}
cp "$build"/{tutti,tests/gpu/gpu_tests,bench/gpu_bench} "$bundle/bin"
[[ ! -e $build/examples/overlap ]] || cp "$build/examples/overlap" "$bundle/bin"
cp -L "$build"/tests/gpu/sim/*.so.* "$bundle/sim"
cp "$source/bench/gloo_peer.py" "$bundle"
cp "$source/tests/gpu/check.sh" "$bundle/check"

# The C library is the other machine's, and has to be at least as new as this one's.
ldd "$bundle"/bin/* | awk '$2 == "=>" && $1 !~ /^lib(c|m|dl|rt|pthread|stdc\+\+|gcc_s)\.so/ { print $3 }' |
	sort -u | xargs -r -d '\n' cp -L -t "$bundle/lib"
strip --strip-debug "$bundle"/{bin,lib,sim}/*

size=$(du -sm "$bundle" | cut -f1)
echo "The bundle in $bundle has $size MiB" >&2
((size < 50))
