#!/usr/bin/env bash
# Builds and installs Tutti with clang, and uses that copy with clang and with gcc.
# shellcheck source=tests/install/libraries.sh
. "$(dirname -- "$0")/libraries.sh"

build -DCMAKE_C_COMPILER=clang
install_and_move
check_symbols
check_headers clang clang++
check_programs clang clang++
check_programs gcc g++
