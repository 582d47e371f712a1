#!/usr/bin/env bash
# Builds the manylinux wheel, with the PyTorch backend compiled for each of TORCHES and PYTHONS.
#
# Usage: build.sh FOLDER. The wheel lands in FOLDER/dist, and the rest of FOLDER is kept for the next
# build. The compiler and the libraries come from conda-forge, whose sysroot has an old glibc.
set -euo pipefail

here=$(dirname -- "$(readlink -f -- "${BASH_SOURCE[0]}")")
root=${here%/bindings/wheel}
work=$(readlink -m -- "$1")
# shellcheck source=bindings/wheel/versions.sh
. "$here/versions.sh"
machine=$(uname -m)
platform=linux-${machine/x86_64/64}

say() { printf '== %s\n' "$*" >&2; }

# fetch NAME [OPTION...] PACKAGE... makes the environment $work/NAME, unless it has these packages.
fetch() {
	local folder=$work/$1
	grep -qsxF -- "${*:2}" "$folder/packages" && return
	say "Fetching $1"
	rm -rf -- "$folder"
	micromamba create --quiet --yes --prefix "$folder" --override-channels --channel conda-forge \
		"${@:2}" >/dev/null
	printf '%s\n' "${*:2}" >"$folder/packages"
}

# OpenSSL reads its configuration from its prefix, which must not be a folder that a user can make.
fetch_libraries() { fetch "$1" --no-deps --relocate-prefix /nonexistent "${@:2}"; }

# fetch_mpi NAME MODULE. Its own pkg-config file would link the plug-in with the MPI's dependencies.
fetch_mpi() {
	fetch "$1" --no-deps "$1=4.*=h*"
	printf '%s\n' "Name: $1" "Description: $1" "Version: 4" "Cflags: -I$work/$1/include" \
		"Libs: -L$work/$1/lib -lmpi" >"$work/libraries/lib/pkgconfig/$2.pc"
}

# The backend is compiled against PyPI's build, which is what users have.
fetch_torch() {
	local folder=$work/torch-$1
	[[ ! -e $folder/READY ]] || return 0
	say "Fetching PyTorch $1"
	python -m venv --clear "$folder"
	"$folder/bin/pip" install --quiet "torch==$1" numpy
	touch "$folder/READY"
}

fetch_all() {
	local version
	fetch tools "gxx_$platform=12" "sysroot_$platform=$GLIBC" python=3.11 pip patchelf pkgconf
	[[ -x $work/tools/bin/auditwheel ]] ||
		"$work/tools/bin/python" -m pip install --quiet --root-user-action ignore auditwheel wheel
	fetch_libraries libraries liburing openssl=3 libopenssl-static=3 "kernel-headers_$platform>=6"
	rm -f -- "$work"/libraries/lib/lib{ssl,crypto}.so*
	fetch_libraries old-libstdc++ "libstdcxx-ng=$OLDEST_GCC"
	fetch_libraries libfabric libfabric=1
	fetch_mpi mpich mpich
	fetch_mpi openmpi ompi-c
	for version in "${PYTHONS[@]}"; do
		fetch_libraries "python-$version" "python=$version" "python_abi=$version=*_cp${version/./}"
	done
}

# OpenSSL is linked statically, and the library exports none of it, so it cannot meet Python's own.
build_package() {
	local name pmix flags=(-include "$here/old_glibc.h" -Werror=implicit-function-declaration
		-isystem "$work/libraries/$machine-conda-linux-gnu/sysroot/usr/include")
	pmix=$(pkg-config --variable=includedir pmix)
	say "Building the package"
	rm -rf -- "$work/plain" "$work/unpacked"
	CC=$work/tools/bin/$machine-conda-linux-gnu-gcc \
		CFLAGS="${flags[*]}" LDFLAGS=-Wl,-rpath-link,$work/libraries/lib \
		PKG_CONFIG="$work/tools/bin/pkgconf --define-prefix" \
		PKG_CONFIG_LIBDIR=$work/libraries/lib/pkgconfig PKG_CONFIG_PATH='' \
		python -m pip wheel --quiet --no-deps --wheel-dir "$work/plain" "$root" \
		--config-settings build-dir="$work/native" \
		--config-settings cmake.define.TUTTI_CUDA_HEADERS=OFF \
		--config-settings cmake.define.TUTTI_LIBFABRIC_INCLUDE_DIR="$work/libfabric/include" \
		--config-settings cmake.define.TUTTI_PMIX_INCLUDE_DIR="$pmix"
	wheel unpack --dest "$work/unpacked" "$work"/plain/*.whl >/dev/null
	package=$(echo "$work"/unpacked/*)

	for name in openssl liburing; do
		install -D --target-directory "$(echo "$package"/*.dist-info)/licenses/$name" \
			"$(package_folder "$name")"/info/licenses/*
	done
}

# The folder in which micromamba has unpacked one of the libraries.
package_folder() {
	python -c \
		'import json, sys; print(json.load(sys.stdin)["extracted_package_dir"])' \
		<"$(echo "$work/libraries/conda-meta/$1"-[0-9]*.json)"
}

# compile_backend PYTHON-WITH-TORCH PYTHON-VERSION. The backend takes what the old C++ library has
# from the system's, as PyTorch does, and the few newer functions from the compiler's archive.
compile_backend() {
	local libraries=("$work/old-libstdc++/lib/libstdc++.so.6" -l:libstdc++.a)
	CXX="${CMAKE_CXX_COMPILER_LAUNCHER-} $work/tools/bin/$machine-conda-linux-gnu-gcc" \
		CXXFLAGS="-include $here/old_glibc.h -I$work/python-$2/include/python$2 -s" \
		LDLIBS="${libraries[*]} -lm -pthread -shared-libgcc -Wl,--exclude-libs,ALL" \
		PYTHONPATH=$package "$1" -B -c \
		'import sys, tutti_torch.build; tutti_torch.build.prebuild(sys.argv[1])' \
		"cpython-${2/./}-$machine-linux-gnu"
}

build_backends() {
	local torch version
	for torch in "${TORCHES[@]}"; do
		fetch_torch "$torch"
		for version in "${PYTHONS[@]}"; do
			say "Compiling the backend for PyTorch $torch and Python $version"
			compile_backend "$work/torch-$torch/bin/python" "$version"
		done
	done
}

# The compiler adds its own folder to every run path. A plug-in and a backend need none, since they
# use the MPI and the PyTorch that the program has loaded.
# shellcheck disable=SC2016
clean_run_paths() {
	find "$package" -name '*.so*' -exec patchelf --remove-rpath {} \;
	patchelf --set-rpath '$ORIGIN/lib' "$package/tutti/_native.abi3.so"
	patchelf --set-rpath '$ORIGIN/../lib' "$package/tutti/bin/tutti"
}

# auditwheel adds liburing, and fails if anything needs more than the platform has.
repair() {
	say "Checking the wheel"
	rm -rf -- "$work/plain" "$work/dist"
	mkdir "$work/plain"
	wheel pack --dest-dir "$work/plain" "$package" >/dev/null
	LD_LIBRARY_PATH=$work/libraries/lib auditwheel repair --only-plat --wheel-dir "$work/dist" \
		--plat "manylinux_${GLIBC/./_}_$machine" --exclude 'libtorch*' --exclude libc10.so \
		--exclude 'libmpi.so.*' --exclude 'libtutti.so.*' "$work"/plain/*.whl
	say "Made $(echo "$work"/dist/*.whl)"
}

fetch_all
PATH=$work/tools/bin:$PATH
build_package
build_backends
clean_run_paths
repair
