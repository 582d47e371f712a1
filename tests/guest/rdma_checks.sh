#!/usr/bin/env bash
# rdma_checks.sh BUILD runs in the guest of rdma.sh, on libfabric's verbs provider over soft-RoCE.
set -euo pipefail

build=$1
cd /tmp
# Soft-RoCE cannot make the completion queue that rxm would size for 1,024 peers.
export FI_UNIVERSE_SIZE=16

echo "== The doctor"
"$build/tutti" doctor | tee report | grep -A 1 '^ *fabric'
grep -q 'rxe0 is not in use' report
TUTTI_TRANSPORT=ofi "$build/tutti" doctor | tee report | grep '^ *fabric'
grep -q "provider verbs;ofi_rxm$" report

echo "== The ofi transport"
TUTTI_TEST_OFI=verbs "$build/tests/tutti_tests" -j 1 --filter 'ofi/*' --verbose 2>&1 |
	grep --line-buffered -v 'RUN \|is disabled\|Running'

echo "== The MPI transport, on Open MPI's ofi MTL"
mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none --mca pml cm --mca mtl ofi \
	--mca mtl_ofi_provider_include 'verbs;ofi_rxm' --mca btl self -x TUTTI_TRANSPORT=mpi \
	-n 2 "$build/tutti" bench -s 8,64K,256K,4M -i 2
