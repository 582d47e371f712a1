/* The arithmetic that the kernels must match, one element at a time and by other methods than
 * theirs. An element is passed as its bits, in the low end of a uint64_t. */
#ifndef TESTS_COLL_KERNELS_REFERENCE_H
#define TESTS_COLL_KERNELS_REFERENCE_H

#include <tutti/base.h>

size_t reference_size(tutti_type type);
bool reference_reduces(tutti_type type, tutti_op op);
uint64_t reference_reduce(tutti_type type, tutti_op op, uint64_t left, uint64_t right);
uint64_t reference_divide(tutti_type type, uint64_t bits, uint32_t divisor); /* of a float */
__int128 reference_integer(tutti_type type, uint64_t bits);
uint64_t reference_widen(tutti_type type, uint64_t bits);
uint64_t reference_narrow(tutti_type type, uint64_t bits);

/* Number `index` of the values at which arithmetic on `type` is most likely to go wrong. */
#define REFERENCE_EDGES 32
uint64_t reference_edge(tutti_type type, size_t index);

#endif
