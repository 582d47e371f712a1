/* Goes in front of every file of the simulator's copy of the library. With these constants a few
 * kilobytes fill chunks, exhaust credit and slots, and have to be offered, and a few
 * failures overflow what a rank remembers. */
#ifndef TESTS_SIM_SMALL_H
#define TESTS_SIM_SMALL_H

#include "coll/api/tuning.h"
#include "coll/op/thresholds.h"
#include "net/bootstrap/tuning.h"
#include "net/p2p/tuning.h"
#include "net/secret/tuning.h"
#include "net/transport/shm/tuning.h"
#include "net/transport/tcp/tuning.h"
#include "net/transport/tuning.h"
#include "net/tuning.h"
#include "net/wire/credit.h"
#include "runtime/tuning.h"
#include "world/init.h"

#undef IDLE_POLLS_PER_CLOCK
#define IDLE_POLLS_PER_CLOCK 2
#undef BUSY_POLLS_PER_CLOCK
#define BUSY_POLLS_PER_CLOCK 2
#undef BATCHED_COPY_BYTES
#define BATCHED_COPY_BYTES 128
#undef UNEXPECTED_BYTES
#define UNEXPECTED_BYTES (32 * KIB)
#undef EAGER_TAGGED_BYTES
#define EAGER_TAGGED_BYTES (2 * KIB)
#undef EAGER_COLLECTIVE_BYTES
#define EAGER_COLLECTIVE_BYTES (2 * KIB)
#undef RUN_AHEAD_SMALL
#define RUN_AHEAD_SMALL 256
#undef RUN_AHEAD_BYTES
#define RUN_AHEAD_BYTES (4 * KIB)
#undef SHM_ZERO_COPY_BYTES
#define SHM_ZERO_COPY_BYTES 512
#undef FLUSH_BYTES
#define FLUSH_BYTES (4 * KIB)
#undef FLUSH_FRAME_COST
#define FLUSH_FRAME_COST 256
#undef LOCAL_FRAME_BYTES
#define LOCAL_FRAME_BYTES KIB
#undef SPARE_ASKS
#define SPARE_ASKS 0
#undef HISTORY
#define HISTORY 4
#undef EARLY_ERRORS_MAX
#define EARLY_ERRORS_MAX 4
#undef SHM_CELL_BYTES
#define SHM_CELL_BYTES 256
#undef SHM_SMALL_BYTES
#define SHM_SMALL_BYTES 384
#undef SHM_SLOT_BYTES
#define SHM_SLOT_BYTES KIB
#undef FAST_PATH_BYTES
#define FAST_PATH_BYTES 384
#undef DIRECT_BYTES
#define DIRECT_BYTES 256
#undef SHM_SLOTS
#define SHM_SLOTS 4
#undef SHM_SLOTS_PER_PEER
#define SHM_SLOTS_PER_PEER 2
#undef SHM_SPARE_RINGS
#define SHM_SPARE_RINGS 6
#undef TCP_FRAME_BYTES
#define TCP_FRAME_BYTES KIB
#undef TCP_BUFFER_BYTES
#define TCP_BUFFER_BYTES (16 * KIB)
#undef TCP_FIRST_READ_BYTES
#define TCP_FIRST_READ_BYTES 700
#undef TCP_LAND_BYTES
#define TCP_LAND_BYTES 256
#undef TCP_GATHER_BYTES
#define TCP_GATHER_BYTES 128
#undef RAIL_STRIPE_BYTES
#define RAIL_STRIPE_BYTES 512
#undef RESEND_BYTES
#define RESEND_BYTES (24 * KIB)
#undef WINDOW_LEAST_BYTES
#define WINDOW_LEAST_BYTES (3 * KIB)
#undef WINDOW_MOST_BYTES
#define WINDOW_MOST_BYTES (16 * KIB)
#undef RESEND_BLOCK_BYTES
#define RESEND_BLOCK_BYTES 512
#undef TCP_BORROW_BYTES
#define TCP_BORROW_BYTES 300
#undef TLS_RECORDS_PER_KEY
#define TLS_RECORDS_PER_KEY 16
#undef TABLE_TREE_RADIX
#define TABLE_TREE_RADIX 2
#undef CHUNK_HOST_BYTES
#define CHUNK_HOST_BYTES 512
#undef CHUNK_NETWORK_BYTES
#define CHUNK_NETWORK_BYTES KIB
#undef CHUNK_MOST_BYTES
#define CHUNK_MOST_BYTES (4 * KIB)
#undef MEASURED_SEQUENCE
#define MEASURED_SEQUENCE 5
#undef LONG_ROUND_TRIP
#define LONG_ROUND_TRIP 0
#undef SHARE_LEAST_BYTES
#define SHARE_LEAST_BYTES 256
#undef CACHE_SHARE_MOST_BYTES
#define CACHE_SHARE_MOST_BYTES (4 * KIB)
#undef SLICE_BYTES
#define SLICE_BYTES KIB

#endif
