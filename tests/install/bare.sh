#!/usr/bin/env bash
# Checks that `./dev demo` and `./dev test` are all the set-up that a fresh Debian needs.
# shellcheck source=tests/install/root.sh
. "$(dirname -- "$0")/root.sh"

make_root
copy_source
mv "$work/source" "$work/root/root/tutti"
"${in_root[@]}" /root/tutti/dev demo
"${in_root[@]}" /root/tutti/dev test
echo "ok: ./dev demo and ./dev test pass on a fresh Debian"
