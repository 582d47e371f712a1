/* Rank 0's queue of requests. It batches them into steps, which a request may join or leave at any
 * time. A request keeps its tokens, so it loses nothing when a step fails. */
#ifndef SCHEDULER_H
#define SCHEDULER_H

#include "step.h"

#include <stdbool.h>
#include <sys/queue.h>

struct request {
	int32_t *tokens; /* the prompt, and then those that were chosen; has room for them all */
	int count;
	float temperature;
	uint32_t seed;
	/* Is called after a token was appended. It may remove this request. */
	void (*on_token)(struct request *request, struct choice choice);

	/* The rest belongs to the scheduler. */
	int slot;              /* or -1 while it waits for one */
	int cached;            /* tokens that the shards have seen */
	int planned, last_row; /* its rows in the step that is running */
	TAILQ_ENTRY(request) link;
};

/* The caller owns the request, and may free it once it is removed, even during a step. */
void scheduler_add(struct request *request);
void scheduler_remove(struct request *request);
bool scheduler_is_empty(void);

void scheduler_plan(struct step *step);
/* Takes the results of the step that was planned last. */
void scheduler_advance(const struct choice choices[ROWS_MAX]);

/* Makes the next steps run every request's tokens again, for shards whose caches are empty. */
void scheduler_rewind(void);

#endif
