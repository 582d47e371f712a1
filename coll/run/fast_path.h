/* The fast path finishes a small operation inside its call, where that needs no waiting: no struct
 * op, timer or transfer is made. It posts the same frames as the plan's algorithm, and succeeds if
 * every frame that it needs is next in its link after a short spin. Otherwise it has consumed and
 * written nothing, and the caller submits the operation. So it never fails or reports an error.
 *
 * This header has what fast_collective.c and fast_message.c share. Their functions are called under
 * the lock, and return NULL if the caller must submit the operation. Their argument `devices` says
 * whether buffers may be in device memory. */
#ifndef COLL_RUN_FAST_PATH_H
#define COLL_RUN_FAST_PATH_H

#include "coll/op/op.h"

struct named_future {
	tutti_future future;
	char name[TUTTI_NAME_MAX + 1];
};

static inline bool options_allow(const tutti_options *options)
{
	return !options ||
	       (options->size == sizeof(*options) && options->timeout_ms >= TUTTI_FOREVER &&
		!options->after && !options->algorithm && !options->precise && !options->timing &&
		!options->stream && !options->compression && !options->residual &&
		(!options->name || strnlen(options->name, TUTTI_NAME_MAX + 1) <= TUTTI_NAME_MAX));
}

/* Whether the backend has to examine a call with these buffers. It may ask the driver, so it is
 * called without the lock. A group that insists on NCCL has a say even about host memory. */
static inline bool needs_backend(const tutti_group *group, const void *in, const void *out,
				 const tutti_options *options)
{
	const struct backend *backend = group->world->backend;

	return backend_is_present(backend) &&
	       (group->backend == TUTTI_BACKEND_NCCL || !options_allow(options) ||
		!backend->is_host_memory(in) || (out != in && !backend->is_host_memory(out)));
}

/* The debug log has a line for each call before it starts, which only the general path writes. */
static inline bool fast_begin(const tutti_group *group, const tutti_options *options,
			      struct slice *slice)
{
	const struct world *world = group->world;

	*slice = (struct slice){0};
	if (UNLIKELY(world->journal.watcher)) {
		if (log_wants(&world->net.settings.log, TUTTI_LOG_DEBUG))
			return false;
		slice->called_at = loop_now(world->net.loop);
	}
	return world->state == WORLD_OPEN && options_allow(options);
}

static inline tutti_future *fast_future(tutti_runtime *runtime, tutti_kind kind,
					const tutti_options *options)
{
	const char *name = options ? options->name : NULL;
	tutti_future *future = future_succeeded(
		runtime, name ? sizeof(struct named_future) : sizeof(*future), shapes[kind].name);

	if (UNLIKELY(!future))
		return NULL;
	future->kind = kind;
	if (name)
		future->name =
			memcpy(((struct named_future *)future)->name, name, strlen(name) + 1);
	return future;
}

/* Enters an operation that has succeeded in the journal. `message` is NULL for a collective. */
static inline void fast_record(tutti_group *group, const tutti_future *future,
			       const struct signature *signature, const tutti_message *message,
			       size_t bytes, const struct slice *slice)
{
	struct journal *journal = &group->world->journal;
	struct journal_entry *entry =
		journal_add(journal, group->name, future->sequence, signature, 0);
	struct kind_metrics *metrics = &group->metrics[future->kind];
	bool named = future->name != shapes[future->kind].name;

	metrics->ended++;
	metrics->bytes += bytes;
	if (message || named || journal->watcher)
		entry_annotate(entry, future, named ? future->name : NULL, message);
	if (UNLIKELY(journal->watcher))
		journal->watcher->ended(group->world, slice, entry, NULL);
}

static inline tutti_future *fast_end(tutti_runtime *runtime, tutti_future *future)
{
	runtime->posts++;
	if (!list_empty(&runtime->loop.tasks))
		loop_run_tasks(&runtime->loop);
	return future;
}

static inline struct peer *group_peer(const tutti_group *group, int rank)
{
	return group->world->net.peers[context_member(group->context, rank)];
}

#endif
