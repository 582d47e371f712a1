#!/usr/bin/env bash
# Installs the wheel that `./dev wheel` has built, outside the checkout, and uses it without a
# compiler: on the oldest glibc that it claims, and with each PyTorch that it has a backend for.
# shellcheck source=tests/install/common.sh
. "$(dirname -- "$0")/common.sh"
# shellcheck source=bindings/wheel/versions.sh
. "$root/bindings/wheel/versions.sh"

built=$root/build/wheel
python=$built/tools/bin/python
export CXX=false TUTTI_CACHE_DIR=$work/cache PYTHONPATH=$work/site

cd "$work"
step "$python" -m pip install --no-index --target site "$built"/dist/tutti_comm-*-manylinux*.whl
cp "$here/program.py" "$root/examples/asyncio/fit.py" "$root/examples/elastic/train.py" .

none "no run path leads out of the package" \
	"$(find site -name '*.so*' -exec readelf -d {} + -o -path '*/tutti/bin/*' -exec readelf -d {} + |
		grep -E 'PATH.*(\[|:)/' || true)"

# The loader is given only the sysroot's glibc, so it would miss any library of the system.
old=$(echo "$built"/tools/*-conda-linux-gnu/sysroot/lib64)
on_old_glibc=("$old/ld-$GLIBC.so" --inhibit-cache --library-path "$old:$built/tools/lib")
same "the old glibc is in use" \
	"$("${on_old_glibc[@]}" "$python" -c 'import os; print(os.confstr("CS_GNU_LIBC_VERSION"))')" \
	"glibc $GLIBC"
sums "the wheel on glibc $GLIBC" \
	site/tutti/bin/tutti run -n 2 "${on_old_glibc[@]}" "$python" program.py
"${on_old_glibc[@]}" "$python" -c 'import tutti; print(open("/proc/self/maps").read())' >maps
none "it loads no library of the system" \
	"$(grep -F .so maps | grep -vF -e "$work/site/" -e "$(readlink -f "$built/tools")/" || true)"

for torch in "${TORCHES[@]}"; do
	run=(timeout 600 site/tutti/bin/tutti run -n 2 "$built/torch-$torch/bin/python")
	step "${run[@]}" fit.py
	same "the asyncio example" "$(grep ^weights log)" "weights: [ 2. -1.  3.]"
	step "${run[@]}" train.py --steps 20
	none "PyTorch $torch trains, and nothing is compiled" "$(ls -A cache 2>/dev/null || true)"
done
