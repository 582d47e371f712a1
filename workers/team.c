/* Each list of members is a team with its own group, so a lost worker breaks only the teams that it
 * is in. The master sends a collective to all members under one lock. So workers see the
 * collectives that they share in the same order, and cannot deadlock. */
#include "workers/worker.h"

#include "runtime/base/memory.h"

#include <string.h>

struct team {
	struct list link;
	tutti_group *group;
	size_t bytes;
	int ranks[];
};

/* Finds or creates the team's group. A failure ends tutti_serve, because a member that skipped a
 * collective would match its next one with the wrong call on the other members. */
static tutti_group *team_of(struct worker *worker, const int *ranks, size_t bytes)
{
	LIST_EACH(at, &worker->teams) {
		const struct team *team = OWNER(at, struct team, link);

		if (team->bytes == bytes && memcmp(team->ranks, ranks, bytes) == 0)
			return team->group;
	}

	struct team *team = memory_zalloc(1, sizeof(*team) + bytes);
	if (!team) {
		error_set(&worker->fatal, TUTTI_NO_MEMORY, "no memory for a team of workers");
		return NULL;
	}
	team->bytes = bytes;
	memcpy(team->ranks, ranks, bytes);
	list_append(&worker->teams, &team->link);

	tutti_status status =
		tutti_await(tutti_group_join(worker->control, ranks, bytes / sizeof(int),
					     &team->group, TUTTI_OPTIONS(.name = "tutti.team")));
	if (status != TUTTI_OK)
		error_set(&worker->fatal, status, "%s", tutti_last_error());
	return team->group;
}

void teams_release(struct worker *worker)
{
	while (!list_empty(&worker->teams)) {
		struct team *team = OWNER(list_pop(&worker->teams), struct team, link);

		tutti_group_release(team->group);
		memory_free(team);
	}
}

struct operands {
	char *in, *out; /* NULL where this member uses none */
	size_t block;   /* bytes */
};

static char *find_operand(struct worker *worker, tutti_handle handle, const char *name,
			  size_t blocks, size_t block)
{
	size_t bytes;

	if (__builtin_mul_overflow(blocks, block, &bytes))
		bytes = SIZE_MAX;
	return buffer_range(worker, handle, name, 0, bytes);
}

static struct operands find_operands(struct worker *worker, const tutti_group *team)
{
	const struct worker_request *request = &worker->request;
	const struct collective_shape *shape = collective_shape(request->kind);
	size_t rank = (size_t)tutti_rank(team), size = (size_t)tutti_size(team);
	bool root = tutti_rank(team) == request->root;
	struct operands found = {.block = request->size * tutti_type_size(request->type)};

	if (root || !shape->in_at_root)
		found.in = find_operand(worker, request->in, "in", shape->in_cut ? size : 1,
					found.block);
	if (root || !shape->out_at_root)
		found.out = find_operand(worker, request->buffer, "out", shape->out_cut ? size : 1,
					 found.block);

	/* In place, the smaller buffer is this member's block of the larger. */
	if (found.in && found.in == found.out && shape->in_cut != shape->out_cut)
		*(shape->out_cut ? &found.in : &found.out) += rank * found.block;
	return found;
}

static tutti_future *post(tutti_group *team, const struct worker_request *request,
			  struct operands at, tutti_type type)
{
	const tutti_options *options =
		TUTTI_OPTIONS(.algorithm = *request->name ? request->name : NULL,
			      .precise = request->precise);
	size_t count = request->size;
	int root = request->root;

	switch (request->kind) {
	case TUTTI_KIND_ALLREDUCE:
		return tutti_allreduce(team, at.in, at.out, count, type, request->op, options);
	case TUTTI_KIND_REDUCE:
		return tutti_reduce(team, at.in, at.out, count, type, request->op, root, options);
	case TUTTI_KIND_BROADCAST:
		if (at.in && at.out && at.in != at.out)
			memcpy(at.out, at.in, at.block);
		return tutti_broadcast(team, at.out, count, type, root, options);
	case TUTTI_KIND_ALLGATHER:
		return tutti_allgather(team, at.in, at.out, count, type, options);
	case TUTTI_KIND_GATHER:
		return tutti_gather(team, at.in, at.out, count, type, root, options);
	case TUTTI_KIND_SCATTER:
		return tutti_scatter(team, at.in, at.out, count, type, root, options);
	case TUTTI_KIND_REDUCE_SCATTER:
		return tutti_reduce_scatter(team, at.in, at.out, count, type, request->op, options);
	default:
		return tutti_alltoall(team, at.in, at.out, count, type, options);
	}
}

void team_run(struct worker *worker)
{
	const struct worker_request *request = &worker->request;

	if (request->offset != worker->epoch)
		teams_release(worker);
	worker->epoch = request->offset;

	tutti_group *team = team_of(worker, worker->payload, request->payload);
	if (!team)
		return;

	struct operands operands = find_operands(worker, team);
	if (worker->error.status == TUTTI_OK) {
		worker_await(worker, post(team, request, operands, request->type), &worker->error);
		return;
	}
	/* Make the call anyway, with an invalid type. It keeps its place in the call order, and the
	 * other members fail instead of waiting. */
	tutti_release(post(team, request, (struct operands){0}, (tutti_type)-1));
}
