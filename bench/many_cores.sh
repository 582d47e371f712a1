#!/usr/bin/env bash
# Compares Tutti with MPICH on one host, with a core for each rank. It runs from the folder cpu/ of
# the bundle that `./dev gpu-check bundle` makes, and needs only bash, awk, gzip and a C library.
#
# Usage: compare [RANKS...]    (default: those of 4, 8 and 16 for which there are enough cores)
set -euo pipefail

here=$(dirname -- "$(readlink -f -- "${BASH_SOURCE[0]}")")
work=$(mktemp -d)
trap 'rm -rf -- "$work"' EXIT
options=(--collective "allreduce,broadcast,allgather,reduce_scatter,alltoall,barrier" --time 20ms
	--sizes "${SIZES:-24,1000,8K,70008,512K,3000008,16M}")

for packed in "$here"/../lib/*.gz; do gzip -dc "$packed" >"$work/$(basename "$packed" .gz)"; done
bundled() { LD_LIBRARY_PATH=$work:$here:$here/../lib timeout 100 "$@"; }

# Reads the two JSON files, which have one result on each line.
# shellcheck disable=SC2016
table='
function field(name) { match($0, "\"" name "\": \"?[^,\"]*"); value = substr($0, RSTART, RLENGTH)
	sub(/.*[ "]/, "", value); return value }
!/"collective"/ { next }
{ point = field("collective") " " field("bytes"); time = field("time_us") + 0 }
FNR == NR { theirs[point] = time; next }
{ ratio = theirs[point] / time; logs += log(ratio); points++
	printf "%-26s %12.2f %12.2f %8.2f\n", point, time, theirs[point], ratio }
END { printf "%-52s %8.2f\n", "geometric mean", exp(logs / points) }'

(($#)) || set -- 4 8 16
for ranks; do
	if ((ranks > $(nproc))); then
		echo "$ranks ranks are skipped: this machine has $(nproc) cores"
		continue
	fi
	bundled "$here/mpiexec.hydra" -launcher fork -genv UCX_TLS self,sm -bind-to core -n "$ranks" \
		"$here/peer-mpich" "${options[@]}" --json "$work/mpich" >/dev/null
	bundled "$here/tutti" bench -n "$ranks" "${options[@]}" --json "$work/tutti" >/dev/null
	printf '\n%-26s %12s %12s %8s\n' "$ranks ranks, bytes" "Tutti (us)" "MPICH (us)" ratio
	awk "$table" "$work/mpich" "$work/tutti"
done

if (($(nproc) >= 4)); then
	printf '\nTwo threads in each of 2 ranks, against one\n'
	bundled "$here/tutti" run -n 2 "$here/threads" 100000 1000000 4000000 32000000
fi
