/* One pass through the model, which rank 0 plans and broadcasts. It has all that the other ranks
 * need to know about the requests. */
#ifndef STEP_H
#define STEP_H

#include <stdint.h>

enum {
	SLOTS = 16,    /* requests that run at once, each with its own cache of keys and values */
	ROWS_MAX = 32, /* tokens in one step; above SLOTS, so that prompts always advance */
};

/* One token of one request. The earlier tokens are in the slot's cache, or in earlier rows. */
struct row {
	int32_t slot, position, token;
	int32_t is_last; /* the model is to choose the token that follows this one */
	float temperature;
	uint32_t seed;
};

struct step {
	int32_t count;
	struct row rows[ROWS_MAX];
};

/* The result for a row that has `is_last`. */
struct choice {
	int32_t token;
	float score; /* its logit, plus the noise of sampling */
};

#endif
