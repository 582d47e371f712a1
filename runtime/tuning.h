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

#endif
