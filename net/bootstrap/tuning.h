/* Tuning constants that several files of net/bootstrap/ use, or that tests read or override. */
#ifndef NET_BOOTSTRAP_TUNING_H
#define NET_BOOTSTRAP_TUNING_H

/* Rank 0 sends the address table 15 times for each base-16 digit of the world's size. */
#define TABLE_TREE_RADIX 16

#endif
