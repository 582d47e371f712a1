#!/usr/bin/env bash
# Runs the bundle that it is copied into: the benchmarks with their targets, the GPU tests, the example
# and the PyTorch backend. It goes on past failures, ends within 8 minutes, and writes a report with
# the output of every step to $GPU_CHECK_REPORT (default: ./gpu-check-report.txt).
#
# It needs bash, awk, a C library and a CUDA driver, and for PyTorch, $TORCH_PYTHON or python3 with
# that package and a C++ compiler. With the argument `simulated` it needs no driver, gives PyTorch CPU
# tensors, and leaves PyTorch out if there is none.
set -uo pipefail

readonly deadline=460 # seconds for all steps together; each may take 3 more to kill
here=$(dirname -- "$(readlink -f -- "${BASH_SOURCE[0]}")")
report=${GPU_CHECK_REPORT:-gpu-check-report.txt} python=${TORCH_PYTHON:-python3}

case ${1-} in
simulated)
	search=$here/sim simulated=true sizes=(1) side_by_side=$(nproc) tensors=cpu backends=(auto)
	export TUTTI_SIM_DEVICES=${TUTTI_SIM_DEVICES:-1}
	;;
"")
	# PyTorch's packages may have NCCL, cuBLAS and cuRAND.
	search=${LD_LIBRARY_PATH-} simulated=false sizes=(1 64) side_by_side=6 tensors=cuda
	backends=(auto ipc staging)
	packages=$("$python" -c 'import nvidia; print(nvidia.__path__[0])' 2>/dev/null)
	for folder in ${packages:+"$packages"/*/lib} /usr/local/cuda/lib64; do
		search=${search:+$search:}$folder
	done
	;;
*)
	echo "Usage: $0 [simulated]" >&2
	exit 2
	;;
esac
: >"$report" || exit 2
work=$(mktemp -d)
trap 'rm -rf -- "$work"' EXIT
mkdir "$work/logs" "$work/lib"
touch "$work/failed"
export NCCL_SOCKET_IFNAME=lo NCCL_IB_DISABLE=1 NCCL_DEBUG=${NCCL_DEBUG:-WARN} GLOO_SOCKET_IFNAME=lo
export PYTHONUNBUFFERED=1 PYTHONDONTWRITEBYTECODE=1 TUTTI_CACHE_DIR=${TUTTI_CACHE_DIR:-$work/cache}

say() { printf '\n== %s (after %d s)\n' "$*" "$SECONDS" | tee -a "$report"; }
note() { printf '%s\n' "$*" | tee -a "$report"; }
fail() { printf '%s\n' "$*" >>"$work/failed"; }
log_of() { printf '%s' "$work/logs/${1//[^A-Za-z0-9_]/-}"; }

# attempt NAME SECONDS COMMAND... keeps the command's output under that name. No command runs past
# the end of its phase.
attempt() {
	local log left=$((phase_end - SECONDS)) start=$SECONDS status=124
	log=$(log_of "$1")
	printf '### %s\n# $ %s\n' "$1" "${*:3}" >"$log"
	if ((left > 0)); then
		timeout -k 3 "$((left < $2 ? left : $2))" "${@:3}" >>"$log" 2>&1 </dev/null
		status=$?
	fi
	((status != 124 && status != 137)) || echo "# It ran out of time" >>"$log"
	echo "# Exit status $status after $((SECONDS - start)) s" >>"$log"
	return "$status"
}
step() { attempt "$@" || { fail "$1" && false; }; }
shown() { step "$@" && tail -n +3 "$(log_of "$1")"; }

# phase TITLE SECONDS
phase() {
	say "$1"
	phase_end=$((SECONDS + $2 < deadline ? SECONDS + $2 : deadline))
}

# Starts a command in the background, once fewer than `side_by_side` others are running.
beside() {
	while (($(jobs -pr | wc -l) >= side_by_side)); do wait -n; done
	"$@" &
}

# Python keeps the machine's own libraries, and gets only those that the machine lacks.
ldd "$here"/python/tutti/lib/libtutti.so.? 2>/dev/null | awk '/not found/ { print $1 }' |
	while read -r library; do ln -s "$here/lib/$library" "$work/lib"; done
bundled=(env "LD_LIBRARY_PATH=$here/lib${search:+:$search}")
in_python=(env "LD_LIBRARY_PATH=$work/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
	"PYTHONPATH=$here/python" OMP_NUM_THREADS=1 "$python")
launch=("${bundled[@]}" "$here/bin/tutti" run -n)

describe_machine() {
	phase "The machine" 30
	attempt system 10 sh -c 'uname -srm; nproc; ldd --version; nvidia-smi; c++ --version'
	attempt sources 5 cat "$here/sources"
	attempt devices 20 "${bundled[@]}" "$here/bin/gpu_tests" --machine
	machine=$(sed -n 3p "$(log_of devices)")
	note "$machine"
	[[ $machine =~ ^#\ ([0-9]+)\ x ]] || return
	devices=${BASH_REMATCH[1]}
	ranks=$((devices > 8 ? 8 : devices < 2 ? 2 : devices))
}

compile_backend() {
	has_torch=false
	"$python" -c 'import importlib.util as u; exit(not u.find_spec("torch"))' 2>/dev/null &&
		[[ -d $here/python ]] && has_torch=true
	phase_end=$deadline
	if $has_torch; then
		step "PyTorch: compiling the backend" 260 "${in_python[@]}" -m tutti_torch &
	elif ! $simulated; then
		fail "PyTorch: $python has none; set TORCH_PYTHON"
	fi
}

# target NAME MOST OURS COLUMN THEIRS COLUMN
target() {
	$simulated && return
	"$here/target" "$1" "$2" "$(log_of "$3")" "$4" "$(log_of "$5")" "$6" | tee -a "$report" ||
		fail "$1"
}

run_benchmarks() {
	local list
	list=$(printf '%sM,' "${sizes[@]}")
	phase "Staging, against PyTorch's Gloo" 55
	shown "benchmark: staging" 20 "${launch[@]}" 2 "$here/bin/gpu_bench" staging "${sizes[@]}"
	$simulated || shown "benchmark: Gloo" 35 "${launch[@]}" 2 "${in_python[@]}" "$here/gloo_peer.py" \
		--device cuda --sizes "${list%,}" --time 1s
	target "Staging against Gloo" 0.5 "benchmark: staging" 2 "benchmark: Gloo" 3

	phase "CUDA IPC, which has no target" 15
	shown "benchmark: IPC" 15 "${launch[@]}" 2 "$here/bin/gpu_bench" ipc "${sizes[@]}"

	phase "NCCL, against bare NCCL" 55
	((devices > 1)) || note "With one GPU, the two ranks take turns on it and talk through sockets."
	shown "benchmark: NCCL" 40 "${launch[@]}" "$ranks" "$here/bin/gpu_bench" nccl "${sizes[@]}"
	target "NCCL against bare NCCL" 1.05 "benchmark: NCCL" 2 "benchmark: NCCL" 3
	note "One rank only copies, which shows the cost of a launch and has no target."
	shown "benchmark: one launch" 15 "${launch[@]}" 1 "$here/bin/gpu_bench" nccl "${sizes[@]}"
}

# Most of a case's time goes into starting CUDA and NCCL, so the cases run side by side.
run_tests() {
	local name limit=45
	$simulated && limit=120
	phase Tests 260
	for name in $("${bundled[@]}" "$here/bin/gpu_tests" --list); do
		beside step "test $name" $((limit + 10)) "${bundled[@]}" GPU_TESTS_SECONDS=$limit \
			"$here/bin/gpu_tests" "$name"
	done
	if ! $simulated && [[ -x $here/bin/overlap ]]; then
		beside step "the example" 30 "${launch[@]}" 2 "$here/bin/overlap"
	fi
	wait
	note "$(cat "$work"/logs/test-* | awk '{ count[$1]++ }
		END { printf "%d passed, %d skipped", count["ok"], count["skip"] }')"
}

run_pytorch() {
	local backend part
	phase "PyTorch, with $tensors tensors" 100
	$has_torch || note "skipped: $python has no PyTorch, or the bundle has no Python package"
	$has_torch && for backend in "${backends[@]}"; do
		for part in collectives ddp fsdp; do
			beside step "PyTorch: $part on $backend" 70 env "TUTTI_BACKEND=$backend" TUTTI_LOG=info \
				"${launch[@]}" "$ranks" "${in_python[@]}" "$here/torch_check.py" "$tensors" "$part"
		done
	done
	wait
}

repeat_failed_tests() {
	local name names
	mapfile -t names < <(sed -n 's/^test //p' "$work/failed")
	((${#names[@]})) || return
	phase "The failed tests again, with full logs" 50
	for name in "${names[@]}"; do
		beside attempt "again $name" 25 "${bundled[@]}" GPU_TESTS_SECONDS=20 TUTTI_LOG=debug \
			NCCL_DEBUG=INFO "$here/bin/gpu_tests" "$name"
	done
	wait
}

# It needs no GPU, so it gets what time is left, and may be cut short.
compare_with_mpich() {
	local name="benchmark: MPICH" command=("$here/cpu/compare")
	$simulated && command=(env "SIZES=24,70008" "$here/cpu/compare" 2)
	phase "Host memory, against MPICH" 120
	attempt "$name" 120 "${command[@]}" || (($? == 124)) || fail "$name"
	grep -E 'ranks|geometric|out of time' "$(log_of "$name")"
}

# A long log keeps its first and its last lines.
excerpt() {
	awk -v most="$2" '{ line[NR] = substr($0, 1, 1000) } END { for (i = 1; i <= NR; i++)
		if (i <= most / 4 || i > NR - most * 3 / 4) print line[i]
		else if (i == most / 4 + 1) print "[" NR - most " lines are left out]" }' "$1"
}

conclude() {
	local name log
	say Result
	$simulated && note "All of this ran on the simulated driver. Its times say nothing about a GPU."
	head -n 10 "$work/failed" | while read -r name; do
		[[ ! -e $(log_of "$name") ]] || excerpt "$(log_of "$name")" 12 | sed 2d | cut -c1-300
	done
	sort "$work/failed" | sed 's/^/FAILED: /' | tee -a "$report"
	[[ -s $work/failed ]] || note passed
	for log in "$work"/logs/*; do echo && excerpt "$log" 600; done >>"$report"
	echo "The output of every step is in $report"
	[[ ! -s $work/failed ]]
}

if describe_machine; then
	compile_backend
	run_benchmarks
	run_pytorch
	run_tests
	repeat_failed_tests
	compare_with_mpich
else
	fail "there is no GPU to check; the argument 'simulated' uses the simulated driver"
fi
conclude
