/* Goes in front of every file of the simulator's copy of the library that has the real constants.
 * Only spinning is cut short: a simulated sleeper wakes at no cost, and spinning would take hours.
 */
#ifndef TESTS_SIM_STOCK_H
#define TESTS_SIM_STOCK_H

#include "runtime/tuning.h"

#undef IDLE_POLLS_PER_CLOCK
#define IDLE_POLLS_PER_CLOCK 1
#undef SPIN_WAITING
#define SPIN_WAITING 0
#undef SPIN_UNATTENDED
#define SPIN_UNATTENDED 0

#endif
