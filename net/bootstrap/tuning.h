/* Tuning constants that several files of net/bootstrap/ use, or that tests read or override. */
#ifndef NET_BOOTSTRAP_TUNING_H
#define NET_BOOTSTRAP_TUNING_H

#include "runtime/base/units.h"

/* Rank 0 sends the address table 15 times for each base-16 digit of the world's size. */
#define TABLE_TREE_RADIX 16

/* A running elastic job looks for a restarted rank 0 this often. Such a rank 0 waits long enough to
 * be found before it helps to start a new job. */
#define MEETING_CHECK_PAUSE (100 * MILLISECOND)
#define FOUNDING_DELAY (250 * MILLISECOND)

#endif
