# What the wheel supports without a compiler. docs/install.md repeats these.
# shellcheck shell=bash disable=SC2034
GLIBC=2.28
OLDEST_GCC=7.3.0 # the newest C++ library that every system with that glibc has
read -ra TORCHES <<<"${WHEEL_TORCHES-2.15.0 2.16.0}"
read -ra PYTHONS <<<"${WHEEL_PYTHONS-3.11 3.12 3.13 3.14 3.15}"
