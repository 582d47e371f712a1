/* The kernels of MINLOC and MAXLOC. */
#ifndef COLL_KERNELS_LOCATION_H
#define COLL_KERNELS_LOCATION_H

#include "coll/kernels/kernel_set.h"

/* NULL unless `type` is a pair of a value and an index, and `op` is MINLOC or MAXLOC. */
kernel_fn *location_kernel(tutti_type type, tutti_op op);

#endif
