#!/usr/bin/env bash
# Installs the Python package from a wheel and from a git URL, each in an environment of its own.
# shellcheck source=tests/install/common.sh
. "$(dirname -- "$0")/common.sh"

# check WHAT FOLDER
check() {
	sums "$1" "$2/bin/tutti" run -n 2 "$2/bin/python" -I "$here/program.py"
	same "pip knows its version" "$("$2/bin/pip" show tutti-comm | grep ^Version)" "Version: $version"
	step "$2/bin/pip" install numpy
	step timeout 120 "$2/bin/tutti" run -n 2 "$2/bin/python" -I "$root/examples/asyncio/fit.py"
	same "it runs the example" "$(grep ^weights "$work/log")" "weights: [ 2. -1.  3.]"
}

cd "$work"
publish_source
for name in wheel url; do
	step python3 -m venv $name
done
step url/bin/pip wheel --no-deps --wheel-dir wheels "$work/source"
step url/bin/pip install "git+file://$work/source"
rm -rf source
step wheel/bin/pip install --no-index wheels/tutti_comm-*.whl

check "the Python package from a wheel" "$work/wheel"
check "and from a git URL" "$work/url"
