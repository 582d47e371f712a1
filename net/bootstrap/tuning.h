/* Tuning constants that several files of net/bootstrap/ use, or that tests read or override. */
#ifndef NET_BOOTSTRAP_TUNING_H
#define NET_BOOTSTRAP_TUNING_H

#include "runtime/base/units.h"

/* Passing on the roster. Rank 0 sends it 15 times for each digit of the size. */
#define TABLE_TREE_RADIX 16

#endif
