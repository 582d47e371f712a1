#!/usr/bin/env bash
# bundle.sh BUILD RELEASE FOLDER [SITE] puts all that check.sh and bench/many_cores.sh need into a folder
# of plain files. BUILD has the GPU tests, RELEASE an optimised `tutti`, and SITE the Python package.
set -euo pipefail

build=$1 release=$2 bundle=$3 site=${4-}
source=$(dirname -- "$(readlink -f -- "${BASH_SOURCE[0]}")")/../..

rm -rf -- "$bundle"
mkdir -p "$bundle"/{bin,lib,sim,cpu}
cp "$build"/{tutti,tests/gpu/gpu_tests,bench/gpu_bench} "$bundle/bin"
[[ ! -e $build/examples/overlap ]] || cp "$build/examples/overlap" "$bundle/bin"
cp -L "$build"/tests/gpu/sim/*.so.* "$bundle/sim"
cp "$source/bench/gloo_peer.py" "$source/tests/gpu/torch_check.py" "$bundle"
[[ -z $site ]] || cp -RL "$site" "$bundle/python"
cp "$source/tests/gpu/target.sh" "$bundle/target"
cp "$source/tests/gpu/check.sh" "$bundle/check"

cp -L "$release"/{tutti,libtutti.so.?,bench/threads} "$(command -v mpiexec.hydra)" \
	"$(command -v hydra_pmi_proxy)" "$bundle/cpu"
cp "$source/bench/many_cores.sh" "$bundle/cpu/compare"
python3 -B -c 'import sys, pathlib; sys.path.insert(0, sys.argv[1]); import libraries
libraries.find_mpi("mpich", pathlib.Path(sys.argv[2]))' "$source/bench" "$release"
cp "$release/bench/peer-mpich" "$bundle/cpu"

# The C library is the other machine's, and has to be at least as new as this one's.
ldd "$bundle"/bin/* "$bundle"/cpu/{peer-mpich,*hydra*} |
	awk '$2 == "=>" && $1 !~ /^lib(c|m|dl|rt|pthread|stdc\+\+|gcc_s)\.so/ { print $3 }' |
	sort -u | xargs -r -d '\n' cp -L -t "$bundle/lib"
strip --strip-debug "$bundle"/{bin,lib,sim}/* "$bundle"/cpu/*tutti*
gzip -1 "$bundle"/lib/libmpich.so.*

size=$(du -sm "$bundle" | cut -f1)
echo "The bundle in $bundle has $size MiB" >&2
((size < 50))
