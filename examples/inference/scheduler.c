/* Continuous batching. Requests get their slots in the order of arrival. Those that are generating
 * get one row in each step, and prompts share the other rows, so a long prompt stalls nobody. */
#include "scheduler.h"

#include <stddef.h>

static TAILQ_HEAD(, request) queue = TAILQ_HEAD_INITIALIZER(queue);
static bool taken[SLOTS];

void scheduler_add(struct request *request)
{
	request->slot = -1;
	request->cached = request->planned = 0;
	TAILQ_INSERT_TAIL(&queue, request, link);
}

void scheduler_remove(struct request *request)
{
	if (request->slot >= 0)
		taken[request->slot] = false;
	TAILQ_REMOVE(&queue, request, link);
}

bool scheduler_is_empty(void)
{
	return TAILQ_EMPTY(&queue);
}

static bool has_slot(struct request *request)
{
	for (int slot = 0; slot < SLOTS && request->slot < 0; slot++) {
		if (!taken[slot]) {
			taken[slot] = true;
			request->slot = slot;
		}
	}
	return request->slot >= 0;
}

static void add_rows(struct step *step, struct request *request)
{
	for (int p = request->cached; p < request->count && step->count < ROWS_MAX; p++) {
		request->planned++;
		request->last_row = step->count;
		step->rows[step->count++] = (struct row){.slot = request->slot,
							 .position = p,
							 .token = request->tokens[p],
							 .is_last = p == request->count - 1,
							 .temperature = request->temperature,
							 .seed = request->seed};
	}
}

void scheduler_plan(struct step *step)
{
	struct request *request;

	step->count = 0;
	TAILQ_FOREACH(request, &queue, link) {
		request->planned = 0;
		if (has_slot(request) && request->count - request->cached == 1)
			add_rows(step, request);
	}
	TAILQ_FOREACH(request, &queue, link)
		if (request->slot >= 0 && request->planned == 0)
			add_rows(step, request);
}

void scheduler_advance(const struct choice choices[ROWS_MAX])
{
	for (struct request *request = TAILQ_FIRST(&queue), *next; request; request = next) {
		next = TAILQ_NEXT(request, link);
		request->cached += request->planned;
		if (request->cached == request->count) {
			request->tokens[request->count++] = choices[request->last_row].token;
			request->on_token(request, choices[request->last_row]);
		}
	}
}

void scheduler_rewind(void)
{
	struct request *request;

	TAILQ_FOREACH(request, &queue, link)
		request->cached = 0;
}
