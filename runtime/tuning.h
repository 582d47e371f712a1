/* The tuning constants, each with its unit and the reason for its value. Figures are from
 * two-core virtual machines, on AMD's Zen 3 and Intel's Ice Lake. */
#ifndef RUNTIME_TUNING_H
#define RUNTIME_TUNING_H

#define KIB 1024L
#define MIB (1024 * KIB)
#define MICROSECOND 1000L /* times are in nanoseconds */
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)

/* Free memory that a pool keeps: enough for 10,000 operations in flight. */
#define POOL_KEEP_BYTES (32 * MIB)

#define BULK_COPY_BYTES (2 * KIB) /* from about here on, glibc's memcpy changes its method */

#define STREAM_PIECE_BYTES KIB /* of a sum that goes past the cache: a tenth off 128 MiB */
#define CACHE_SHARE_MOST_BYTES (32 * MIB) /* a virtual machine reports a cache that it shares */

/* The work in one turn of the loop, which bounds a dispatch and the time that the lock is held. */
#define HARVEST_EVENTS 64 /* descriptors, and as many timers */
#define PASS_TASKS 4      /* one for each lane of an operation */
#define PASS_CALLBACKS 64
#define DISPATCH_BURST (100 * MICROSECOND) /* a timer may wait for two, each a pass longer */
#define TEST_PASSES 4                      /* in one tutti_test */
#define BACKLOG 64                         /* posts without a wait, past which they drive too */
#define BACKLOG_BYTES (4 * KIB)            /* larger ones are posted to be overlapped */
#define BACKLOG_STRIDE 64 /* posts between two such drives, which over TCP share a batch */
#define CATCH_UP_PASSES 8 /* before a shortcut; more than one, or a backlog would never shrink */

/* Spinning. A sleep and its wake-up cost tens of microseconds. */
#define SPIN_WAITING (500 * MICROSECOND)     /* a caller: 0.05% of a second's wait */
#define SPIN_UNATTENDED (50 * MICROSECOND)   /* the progress thread, which may share a core */
#define DISPATCH_SPIN (50 * MICROSECOND)     /* after a post; enough for a peer to wake up */
#define DISPATCH_MISSES 4                    /* spins in a row that end with no result, */
#define DISPATCH_RETRY 16                    /* after which only one post in this many gets one */
#define SPIN_BEFORE_YIELD (10 * MICROSECOND) /* longer than a small exchange over TCP */
#define LINGER_POLLS 48 /* inside a post: about 1 us, or four crossings between distant cores */
#define FLOOD_LINGER_POLLS 256  /* longer than a peer takes over a record out of the cache */
#define IDLE_POLLS_PER_CLOCK 32 /* a small operation ends before the first reading */
#define BUSY_POLLS_PER_CLOCK 16
#define WAITS_PER_GLANCE 64 /* for finished futures, which drive nothing by themselves */
#define GLANCE_PERIOD (200 * MICROSECOND) /* what a glance reads is lost to the shortcut */
#define HARVEST_PERIOD (20 * MICROSECOND) /* between system calls for events, while idle */
#define TIGHT_TEST_GAP (2 * MICROSECOND)  /* tests that are this close together are a spin */
#define GIVE_WAY_YIELDS 16                /* the longest that a spinner waits for a contender */

/* Yielding. Alone on a core it takes from 0.3 to over 1 us, by the host's mitigations, and with a
 * switch there and back about four times as long. */
#define LONE_YIELD MICROSECOND               /* at most, until the kernel says otherwise */
#define LONE_YIELD_LONGEST (8 * MICROSECOND) /* for a kernel that counts no switches */
#define YIELDS_PER_AUDIT 64                  /* an audit costs a third of a yield with a switch */
#define CROWDED_MEMORY 8 /* quick yields after which cores count as plenty again */
#define POST_YIELDS 4 /* inside a post: a third off small allreduces of 4 or 8 ranks on 2 cores */
#define POST_YIELD_LONGEST (100 * MICROSECOND) /* a longer one has met other work */
#define HOGGED_YIELD (700 * MICROSECOND)       /* the scheduler's shortest time slice */
#define HOGGED_YIELDS 12                       /* at 1, 8 ranks on 2 cores lost a third at 2 MiB */
#define HOGGED_WEIGHT 4                        /* quick yields that make up for a slow one */
#define HOGGED_PAUSE (50 * MILLISECOND) /* so finding out again costs under a tenth of the time */

/* The progress thread, while callers come by. A look costs them under 1%. */
#define LOOK_PERIOD MILLISECOND
#define CROWDED_LOOK_PERIOD (4 * MILLISECOND) /* 8 ranks on 2 cores lost 6 to 10% to looks */
#define LINGER_LOOKS 4 /* without a caller, before it sleeps and has to be woken by a post */

/* Messages. */
#define UNEXPECTED_BYTES (64 * MIB)      /* that a rank holds at most, shared out among its peers */
#define EAGER_TAGGED_BYTES (64 * KIB)    /* past this, the round trip of an offer hardly shows */
#define EAGER_COLLECTIVE_BYTES (1 * MIB) /* any window, since its receive is usually posted */
#define RUN_AHEAD_BYTES (4 * MIB)        /* of windows: several times what the lanes need */
#define RUN_AHEAD_SMALL (4 * KIB)        /* messages up to this may use all the credit */
#define REPAY_BYTES (1 * MIB)            /* owed credit that is worth a frame of its own */
#define LEND_BYTES (32 * KIB)         /* a copy of this takes longer than an offer and a return */
#define FLUSH_BYTES (256 * KIB)       /* for one peer in one turn: about 25 us */
#define FLUSH_FRAME_COST (2 * KIB)    /* what a frame counts as, beyond its payload */
#define LOCAL_FRAME_BYTES (256 * KIB) /* of lent memory, or to oneself */
#define GOSSIP_QUEUED 4096            /* frames of news for a peer that does not read */
#define SPARE_ASKS 64                 /* for receives that have ended: an eighth of a ring */
#define HISTORY 64                    /* finished collectives that a channel remembers */
#define TOMBSTONES 512    /* closed channels whose late frames are recognised: 200 KiB at most */
#define RUMOURS_MAX 16384 /* verdicts on calls that this rank has not made */

/* Shared memory. */
#define SHM_RING_BYTES (32 * KIB) /* over twice the longest notice */
#define SHM_CELL_BYTES (2 * KIB)  /* at 512 B, 15% quicker than a slot; at 4 KiB, level */
#define SHORTCUT_BYTES (8 * KIB)  /* a record costs 0.2 us, which past this hardly shows */
#define SHM_PREFETCH_BYTES 512    /* takes a tenth off 512 B to 2 KiB; more adds nothing */
#define SHM_CLAIM_LINES 4         /* takes a quarter off 32 to 128 B between distant cores */
#define SHM_SLOT_BYTES (64 * KIB) /* one window */
#define SHM_SLOTS 32
#define SHM_SLOTS_PER_PEER 8 /* two for each lane, and a stopped peer holds no more */

#define SHM_TRIAL_PERIOD 32 /* slots between two trials of streaming; a trial costs half a slot */
#define SHM_TRIAL_VOTES 3   /* by which one way has to lead before a link changes to it */
#define SHM_STREAM_GAIN 150 /* percent: under 100 with a cache in common, else 200 to 300 */

/* TCP. */
#define TCP_FRAME_BYTES (512 * KIB)     /* the most that a small frame waits behind, per transfer */
#define TCP_BUFFER_BYTES (128 * KIB)    /* stays in the cache between the read and the reduction */
#define TCP_FIRST_READ_BYTES (33 * KIB) /* up to here, a second read costs more than a copy */
#define TCP_LAND_BYTES (16 * KIB)       /* the least that is read straight into place */
#define TCP_GATHER_BYTES (2 * KIB)      /* copied behind its header, for send in place of sendmsg */
#define TCP_BATCH_AFTER 4               /* frames in a row, which go at once */
#define TCP_BATCH_BYTES (32 * KIB)
#define TCP_DIRECT_LINKS 2           /* are read without asking poll first: 5% at 8 B */
#define RAIL_STRIPE_BYTES (64 * KIB) /* on one connection of several */

/* MPI. */
#define MPI_FRAME_BYTES (256 * KIB) /* one window */
#define MPI_LINK_BYTES (1 * MIB)    /* on their way to one peer: a window for each lane */
#define MPI_PARCEL_COST KIB         /* what a message counts as, beyond its size */
#define MPI_LINKED_RANKS 256        /* up to here, a goodbye to every rank is cheap */
#define MPI_POLLS_PER_LOOK 3
#define MPI_PAUSE_SHARE 8 /* a sleep lasts this part of the time since anything happened */
#define MPI_PAUSE_SHORTEST (50 * MICROSECOND)
#define MPI_PAUSE_LONGEST (25 * MILLISECOND) /* a look costs a waiting rank about 0.1 ms */

/* Passing on the roster. Rank 0 sends it 15 times for each digit of the size. */
#define RELAY_RADIX 16
#define RELAY_PATIENCE(size) (2 * SECOND + (size)*100 * MICROSECOND) /* 45 copies at 1 Gbit/s */

/* Opening links. */
#define STRANGERS_MAX 256          /* connections that have yet to prove themselves */
#define STRANGER_TIME (5 * SECOND) /* a real peer that takes longer dials again */
#define ACCEPTS_PER_TURN 16
#define REDIAL_SHORTEST MILLISECOND
#define REDIAL_LONGEST (100 * MILLISECOND)
#define RAIL_CONNECT_TIME (5 * SECOND) /* for a further rail: time for two lost SYNs */
#define LIVENESS_LINKS 64 /* past this many, new TCP links get no liveness connection */
#define RAIL_DIALS 50     /* that are refused or hung up on, in about as long */

/* Deadlines and failures. A mismatch and a loss are to be known within a second. */
#define COARSE_CLOCK_LAG (20 * MILLISECOND) /* two ticks of the slowest kernel */
#define ROUGH_TIMEOUT_MS 5000               /* from here on that is under 1%, and saves 15 ns */
#define PROBE_AFTER (200 * MILLISECOND)
#define DETAILS_TIME (500 * MILLISECOND) /* for the other side of a mismatch to describe itself */
#define ROLL_LEAD (250 * MILLISECOND)    /* before a deadline; at most half the timeout */
#define LOSS_GRACE (50 * MILLISECOND)    /* for a dead peer's last frames */
#define PROOF_TIME (500 * MILLISECOND)   /* for proof of a death: time to send a lost FIN again */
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
#define KNOCK_TIME (3500 * MILLISECOND) /* at another host: TCP tries at 0, 1 and 3 s */
#define KNOCKS_AT_ONCE 256

/* The trace file. */
#define TRACE_FILE_BYTES (1024 * MIB)       /* about as much as a browser opens */
#define TRACE_STRETCH_PAGES 64              /* one lock for each thousand operations */
#define TRACE_LOCK_TIME (250 * MILLISECOND) /* a holder that takes longer is stopped */
#define TRACE_OPEN_WAITS 120                /* of that time, since at init all ranks want it */

/* Windows. From 32 to 128 KiB on a host, and from 128 to 512 KiB over TCP, speeds are level. */
#define LANES 4
#define WINDOW_HOST_BYTES (64 * KIB)
#define WINDOW_LEAST_BYTES (16 * KIB) /* takes a fifth off a broadcast of 70 KB; 8 KiB, less */
#define WINDOW_NETWORK_BYTES (256 * KIB)
#define WINDOW_MOST_BYTES (2 * MIB) /* over all ranks' blocks; it bounds scratch memory */
#define SLICE_BYTES (128 * KIB)     /* of local work, such as sorting, in one turn */

/* Devices. These are reasoned, and not yet measured on a GPU. A call to the driver should take a
 * few microseconds, and a copy of 1 MiB about 40. */
#define PIPELINE_STAGES 4 /* one loading, two in the lanes, and one storing */
#define CHUNK_LEAST_BYTES (256 * KIB)
#define CHUNK_MOST_BYTES (2 * MIB)
#define PINNED_STEP_BYTES (4 * KIB)
#define COPY_STREAMS 128 /* on a device: two for each of 64 operations */
#define FENCES_PER_POLL 4
#define FENCES_PER_LOOK 256
#define FENCE_RINGS 16 /* host functions that are outstanding */
#define FENCE_LOOK_SHORTEST (500 * MICROSECOND)
#define FENCE_LOOK_LONGEST (100 * MILLISECOND) /* how soon a failed device is noticed */
#define NCCL_POLL_SPIN (200 * MICROSECOND)     /* for a launch that need not connect */
#define NCCL_POLL_LONGEST MILLISECOND
#define NCCL_WATCH_PERIOD (100 * MILLISECOND) /* over LOSS_GRACE */

/* Where coll/choice.c changes algorithm. The first six are measured, with 2, 4 and 8 ranks. The
 * rest are where the extra copies should cost about as much as the steps that they save. */
#define PAIR_EXCHANGE_HOST_BYTES (16 * KIB)     /* 3.6 us in one step, against 4.8 in two */
#define PAIR_EXCHANGE_NETWORK_BYTES (256 * KIB) /* level from 64 KiB to here */
#define DIRECT_RANKS 8
#define DIRECT_BYTES KIB          /* a third quicker than doubling with 4 ranks, and level with 8 */
#define DOUBLING_BYTES (24 * KIB) /* it leads at 16 KiB, and no longer at 32 */
#define SPLIT_BYTES (128 * KIB)   /* a fifth quicker than the ring at 70 KB, and level at 256 KiB */
#define TREE_BYTES (512 * KIB)
#define PACKED_BYTES (32 * KIB)
#define BRUCK_BYTES 256
/* These are from `tutti_sim speed`, with 3 to 192 ranks. */
#define DOUBLING_NETWORK_BYTES (64 * KIB) /* it leads at 32 KiB, and no longer at 128 */
#define HALVING_PIECE_BYTES (16 * KIB)    /* the ring is level or ahead from 21 KiB a rank */
#define HALVING_CUBE_BYTES (4 * MIB)      /* level with the ring from 2 MiB on */
#define RING_RANKS 64                     /* a window still gives each a piece of 32 KiB */
#define RING_BULK_RANKS 192 /* and here the lanes still fill the wire: 96 ranks gain 1.7 times */

#endif
