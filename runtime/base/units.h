/* Units of size and of time. */
#ifndef RUNTIME_BASE_UNITS_H
#define RUNTIME_BASE_UNITS_H

#include <stdint.h>

#define KIB 1024L
#define MIB (1024 * KIB)
#define MICROSECOND 1000L /* times are in nanoseconds */
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)
#define NEVER INT64_MAX /* a deadline that does not expire */

#endif
