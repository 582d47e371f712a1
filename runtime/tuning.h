/* Every tuning constant, with its unit and the reason for its value. */
#ifndef RUNTIME_TUNING_H
#define RUNTIME_TUNING_H

#define KIB 1024L
#define MIB (1024 * KIB)
#define MICROSECOND 1000L /* times are in nanoseconds */
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)

/* Free memory that a pool keeps: enough for 10,000 operations in flight. */
#define POOL_KEEP_BYTES (32 * MIB)

/* Descriptors or timers handled in one harvest, and tasks in one pass. They bound a dispatch. */
#define HARVEST_EVENTS 64
#define PASS_TASKS 4
#define PASS_CALLBACKS 64
#define DISPATCH_BURST (200 * MICROSECOND)

/* Waiting. */
#define SPIN_WAITING (500 * MICROSECOND)
#define SPIN_UNATTENDED (50 * MICROSECOND)
#define SPIN_BEFORE_YIELD (10 * MICROSECOND)
#define IDLE_POLLS_PER_CLOCK 32
#define BUSY_POLLS_PER_CLOCK 16
#define CROWDED_YIELD (1500L)
#define CROWDED_MEMORY 8
#define HOGGED_YIELD (700 * MICROSECOND)
#define HOGGED_YIELDS 12
#define HOGGED_WEIGHT 4
#define HOGGED_PAUSE (50 * MILLISECOND)
#define GIVE_WAY_YIELDS 16
#define HARVEST_PERIOD (20 * MICROSECOND)
#define LOOK_PERIOD MILLISECOND
#define LINGER_LOOKS 4
#define TEST_PASSES 4
#define TIGHT_TEST_GAP (2 * MICROSECOND)

/* Messages. */
#define UNEXPECTED_BYTES (64 * MIB)
#define EAGER_TAGGED_BYTES (64 * KIB)
#define EAGER_COLLECTIVE_BYTES (1 * MIB)
#define RUN_AHEAD_SMALL (4 * KIB)
#define RUN_AHEAD_BYTES (4 * MIB)
#define REPAY_BYTES (1 * MIB)
#define LEND_BYTES (32 * KIB)
#define FLUSH_BYTES (256 * KIB)
#define FLUSH_FRAME_COST (2 * KIB)
#define LOCAL_FRAME_BYTES (256 * KIB)
#define GOSSIP_QUEUED 4096
#define RUMOURS_MAX 16384

#define SHM_RING_BYTES (32 * KIB)
#define SHM_CELL_BYTES (2 * KIB)
#define SHM_SLOT_BYTES (64 * KIB)
#define SHM_PREFETCH_BYTES 512
#define SHM_SLOTS 32
#define SHM_SLOTS_PER_PEER 8

#define TCP_FRAME_BYTES (512 * KIB)
#define TCP_BUFFER_BYTES (128 * KIB)
#define TCP_FIRST_READ_BYTES (33 * KIB)
#define TCP_LAND_BYTES (16 * KIB)
#define TCP_GATHER_BYTES (2 * KIB)
#define TCP_DIRECT_LINKS 2

/* Links and failures. */
#define STRANGERS_MAX 256
#define STRANGER_TIME (5 * SECOND)
#define ACCEPTS_PER_TURN 16
#define REDIAL_SHORTEST MILLISECOND
#define REDIAL_LONGEST (100 * MILLISECOND)
#define COARSE_CLOCK_LAG (20 * MILLISECOND)
#define ROUGH_TIMEOUT_MS 5000
#define PROBE_AFTER (200 * MILLISECOND)
#define ROLL_LEAD (250 * MILLISECOND)
#define DETAILS_TIME (500 * MILLISECOND)
#define LOSS_GRACE (50 * MILLISECOND)
#define GOODBYE_TIME (900 * MILLISECOND)

/* Counting time. A clock reading costs about 20 ns, so small operations are sampled. */
#define TIMED_BYTES (16 * KIB)        /* from this size on, an operation takes microseconds */
#define TIMED_FIRST 1024              /* operations that are all timed, for short programs */
#define TIMED_SLOW (50 * MICROSECOND) /* after one that takes this long, none is skipped */
#define TIMED_GAP 128                 /* up to this many are skipped between two samples */

/* The doctor's enquiries. A rank answers within the sum of the first two. */
#define ENQUIRY_SETTLE (100 * MILLISECOND) /* work that ends sooner is not stuck */
#define ENQUIRY_ROLL_TIME (500 * MILLISECOND)
#define ENQUIRY_LOOK_PERIOD (10 * MILLISECOND)
#define ENQUIRIES_MAX 8

/* The trace file. */
#define TRACE_FILE_BYTES (1024 * MIB)       /* about as much as a browser opens */
#define TRACE_STRETCH_PAGES 64              /* one lock for each thousand operations */
#define TRACE_LOCK_TIME (250 * MILLISECOND) /* a holder that takes longer is stopped */
#define TRACE_OPEN_WAITS 120                /* of that time, since at init all ranks want it */

/* Algorithms. */
#define LANES 4
#define WINDOW_HOST_BYTES (64 * KIB)
#define WINDOW_NETWORK_BYTES (256 * KIB)
#define WINDOW_MOST_BYTES (2 * MIB)
#define SLICE_BYTES (128 * KIB)
#define PAIR_EXCHANGE_HOST_BYTES (16 * KIB)
#define PAIR_EXCHANGE_NETWORK_BYTES (256 * KIB)
#define DIRECT_RANKS 8
#define DIRECT_BYTES (1 * KIB)
#define DOUBLING_BYTES (8 * KIB)
#define SPLIT_BYTES (256 * KIB)
#define TREE_BYTES (512 * KIB)
#define PACKED_BYTES (32 * KIB)
#define BRUCK_BYTES 256

#endif
