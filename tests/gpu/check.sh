#!/usr/bin/env bash
# Runs the bundle that it is copied into: the GPU tests, the example and the benchmark. It needs
# bash, a C library and a CUDA driver. With the argument `simulated` it needs no driver.
set -uo pipefail

here=$(dirname -- "$(readlink -f -- "${BASH_SOURCE[0]}")")
work=$(mktemp -d)
trap 'rm -rf -- "$work"' EXIT
failed=()

say() { printf '\n== %s (after %d s)\n' "$*" "$SECONDS"; }

# Python keeps the machine's own libraries.
bundled() { LD_LIBRARY_PATH=$here/lib${search:+:$search} timeout "$1" "$here/bin/$2" "${@:3}"; }

# job SECONDS RANKS PROGRAM...
job() { bundled "$1" tutti run -n "$2" "$here/bin/$3" "${@:4}" || failed+=("$3 ${4-} on $2 ranks"); }

case ${1-} in
simulated)
	search=$here/sim simulated=true sizes=(1 2) nccl_sizes=(1)
	export TUTTI_SIM_DEVICES=${TUTTI_SIM_DEVICES:-1}
	;;
"")
	# Where the toolkit is not installed, PyTorch's packages may have NCCL, cuBLAS and cuRAND.
	search=${LD_LIBRARY_PATH-} simulated=false sizes=(1 32 128) nccl_sizes=(32 128 512)
	packages=$(python3 -c 'import nvidia; print(nvidia.__path__[0])' 2>/dev/null)
	for folder in /usr/local/cuda/lib64 ${packages:+"$packages"/*/lib}; do
		search=${search:+$search:}$folder
	done
	;;
*)
	echo "Usage: $0 [simulated]" >&2
	exit 2
	;;
esac
export NCCL_SOCKET_IFNAME=lo NCCL_IB_DISABLE=1 GLOO_SOCKET_IFNAME=lo

machine=$(bundled 60 gpu_tests --machine)
echo "$machine"
if ! [[ $machine =~ ^#\ ([0-9]+)\ x ]]; then
	echo "There is nothing to check here. The argument 'simulated' uses the simulated driver." >&2
	exit 1
fi
devices=${BASH_REMATCH[1]}
ranks=$((devices > 8 ? 8 : devices < 2 ? 2 : devices))

# Most of a case's time goes into starting CUDA and NCCL, so the suites run side by side.
say Tests
suites=('[ef]*' 'nccl/a*' 'nccl/[!a]*' 'order/*' 'reference/*' '[st]*') runs=()
for i in "${!suites[@]}"; do
	bundled 170 gpu_tests "${suites[i]}" >"$work/$i" 2>&1 &
	runs+=($!)
done
for i in "${!suites[@]}"; do
	wait "${runs[i]}" || failed+=("tests ${suites[i]}")
	tail -n +2 "$work/$i"
done

say "The example"
if $simulated || [[ ! -x $here/bin/overlap ]]; then
	echo "skipped: it needs nvcc to build, and a real driver to run"
else
	job 15 2 overlap
fi

say "Staging, against PyTorch's Gloo. Target: at least twice as fast"
job 20 2 gpu_bench staging "${sizes[@]}" >"$work/staging"
cat "$work/staging"
if $simulated || ! python3 -c 'import importlib.util as u; exit(not u.find_spec("torch"))' 2>/dev/null; then
	echo "Gloo is skipped: it needs python3 with PyTorch, and a real driver"
else
	list=$(printf '%sM,' "${sizes[@]}")
	bundled 40 tutti run -n 2 env LD_LIBRARY_PATH="${LD_LIBRARY_PATH-}" \
		python3 "$here/gloo_peer.py" --device cuda --sizes "${list%,}" --time 1s >"$work/gloo" ||
		failed+=("Gloo")
	cat "$work/gloo"
	awk '$1 !~ /^[0-9]+$/ { next } FNR == NR { ours[$1] = $2; next }
		$1 in ours { printf "%13s B: staging is %.2f times as fast\n", $1, $3 / ours[$1] }' \
		"$work/staging" "$work/gloo"
fi

say "NCCL, against bare NCCL. Target: 1.05 at most, from 32 MiB up"
if [[ $machine == *"NCCL 0"* ]]; then
	echo "skipped: there is no NCCL"
elif ((devices > 1)); then
	job 40 "$ranks" gpu_bench nccl "${nccl_sizes[@]}"
else
	echo "# With one GPU, one rank only copies, and two take turns on it and talk through sockets."
	job 15 1 gpu_bench nccl "${nccl_sizes[@]}"
	job 30 2 gpu_bench nccl "${nccl_sizes[0]}"
fi

say "Host memory, against MPICH"
if $simulated; then
	SIZES=24,70008 "$here/cpu/compare" 2 || failed+=("the comparison with MPICH")
else
	"$here/cpu/compare" || failed+=("the comparison with MPICH")
fi

say Result
$simulated && echo "All of this ran on the simulated driver. Its times say nothing about a GPU."
((${#failed[@]} == 0)) && echo passed && exit
printf 'FAILED: %s\n' "${failed[@]}"
exit 1
