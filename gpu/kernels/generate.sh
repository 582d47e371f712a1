#!/usr/bin/env bash
# Compiles entries.cu into ptx.inc, which holds the PTX as a C string. It needs clang, and no CUDA
# toolkit. With --check, it only tells whether ptx.inc was made from the present sources.
set -euo pipefail
cd -- "$(dirname -- "$(readlink -f -- "${BASH_SOURCE[0]}")")"

stamp="/* Made by generate.sh from sources $(cat arguments.h elements.h entries.cu | sha256sum | cut -c1-16). */"
if [[ ${1-} == --check ]]; then
	[[ $(head -n 1 ptx.inc) == "$stamp" ]] || { echo "ptx.inc is out of date: run $0" >&2 && exit 1; }
	exit
fi

ptx=$(clang -x cuda -std=c++17 --cuda-device-only --cuda-gpu-arch=sm_50 --cuda-path=/nonexistent \
	-nocudainc -nocudalib -O2 -ffp-contract=off -Wall -Werror -I../.. -I../../include -S -o - entries.cu)
{
	echo "$stamp"
	sed -E 's,\s*//.*,,; s/\s+/ /g; s/^ //; /^$/d; s/["\\]/\\&/g; s/.*/"&\\n"/' <<<"$ptx"
} >ptx.inc
