/* Chooses the next token from a vocabulary that is divided among the ranks. Each token gets a key,
 * and the highest key wins, so one allreduce with TUTTI_MAX makes the choice. */
#ifndef SAMPLING_H
#define SAMPLING_H

#include "step.h"

/* The key of `token` as the successor of `row`. It is never 0. */
uint64_t sampling_key(const struct row *row, int32_t token, float logit);

struct choice sampling_choice(uint64_t key);

#endif
