/* How operations are cut into chunks, and where the choice of algorithm changes. All ranks have to
 * decide alike, so these are part of the wire format. */
#ifndef COLL_OP_THRESHOLDS_H
#define COLL_OP_THRESHOLDS_H

#include "runtime/base/units.h"

/* The speed hardly depends on the size of a chunk from 32 to 128 KiB on a host, and from 128 to 512
 * KiB over TCP. */
#define PIPELINE_DEPTH 4 /* chunks in flight, at least; each rank may choose more */
#define CHUNK_HOST_BYTES (64 * KIB)
#define CHUNK_LEAST_BYTES (16 * KIB) /* takes a fifth off a broadcast of 70 KB; 8 KiB, less */
#define CHUNK_NETWORK_BYTES (256 * KIB)
#define CHUNK_MOST_BYTES (2 * MIB)   /* over all ranks' blocks; it bounds scratch memory */
#define SHARE_LEAST_BYTES (64 * KIB) /* of a chunk; a smaller one is not worth another carrier */

#define COMPRESSED_LEAST_BYTES (4 * KIB) /* less would save under 25 us, even at 1 Gbit/s */

/* Where coll/algorithms/choice.c changes algorithm. The first eight are measured, with 2, 4 and 8
 * ranks. The rest are where the extra copies should cost about as much as the steps that they save.
 */
#define PAIR_EXCHANGE_HOST_BYTES (16 * KIB)     /* 3.6 us in one step, against 4.8 in two */
#define PAIR_EXCHANGE_NETWORK_BYTES (256 * KIB) /* equal from 64 KiB to here */
#define DIRECT_RANKS 8
#define DIRECT_BYTES KIB          /* a third quicker than doubling with 4 ranks, and equal with 8 */
#define FAST_PATH_BYTES (8 * KIB) /* past this, the general path's extra 0.2 us hardly shows */
#define DOUBLING_BYTES (24 * KIB) /* doubling is fastest at 16 KiB, but not at 32 */
#define SPLIT_BYTES (128 * KIB)   /* a fifth quicker than the ring at 70 KB, and equal at 256 KiB */
#define TOPOLOGY_SHARED_BYTES (32 * KIB) /* with 4 ranks on 2 cores, split is faster at 70 KB */
#define TOPOLOGY_BYTES DIRECT_BYTES /* a parent reads as many blocks as a rank does in `direct` */
#define SPLIT_RANKS 64              /* beyond this, a link to every rank costs too much */
#define TREE_BYTES (512 * KIB)
#define PACKED_BYTES (32 * KIB)
#define BRUCK_BYTES 256

/* A group's collectives follow its measurement from this one on. By then its links are open, and
 * have usually carried some bulk data. */
#define MEASURED_SEQUENCE 32
#define LONG_ROUND_TRIP \
	MILLISECOND /* a step then costs more than messages to SPLIT_RANKS ranks \
		     */
#define LONG_PATH_MOST_BYTES (64 * MIB) /* a larger bandwidth-delay product counts as this */

/* These are from `tutti_sim speed`, with 3 to 192 ranks. */
#define DOUBLING_NETWORK_BYTES (64 * KIB) /* doubling is fastest at 32 KiB, but not at 128 */
#define HALVING_PIECE_BYTES (16 * KIB)    /* the ring is equal or ahead from 21 KiB a rank */
#define HALVING_CUBE_BYTES (4 * MIB)      /* equal with the ring from 2 MiB on */
#define RING_RANKS 64                     /* a chunk still gives each a piece of 32 KiB */
#define RING_BULK_RANKS 192 /* the ring still fills the link; 96 ranks gain 1.7 times */

#endif
