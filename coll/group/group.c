/* Creates and frees groups, and implements their accessors. It also has the public functions that
 * take a group only to find its world. */
#include "coll/backend.h"
#include "coll/group/measurement.h"
#include "coll/group/metrics.h"
#include "coll/group/world.h"
#include "runtime/base/text.h"
#include "runtime/future/compose.h"

#include <stdio.h>

tutti_group *group_new(struct world *world, const char *name, int64_t timeout_ms)
{
	tutti_group *group = memory_alloc(sizeof(*group));

	if (!group)
		return NULL;
	*group = (tutti_group){.world = world,
			       .runtime = world->runtime,
			       .rank = TUTTI_NO_RANK,
			       .needs_quorum = true,
			       .references = 1,
			       .timeout_ms = timeout_ms};
	(void)snprintf(group->name, sizeof(group->name), "%s", name);
	memcpy(group->label, group->name, sizeof(group->label));
	text_make_printable(group->label); /* so that names which print alike share a series */
	list_init(&group->collectives);
	table_init(&group->join_counts);
	list_append(&world->groups, &group->link);
	return group;
}

bool group_set_context(tutti_group *group, struct context *context)
{
	const struct hosts *hosts = group->hosts = hosts_new(context);

	if (!hosts)
		return false;

	const int *start = &hosts->starts[hosts->own];
	group->topology = topology_new(context, NULL, context->size, context->rank);
	group->host_topology =
		topology_new(context, hosts->ranks + start[0], start[1] - start[0], hosts->place);
	if (!group->topology || !group->host_topology)
		return false;
	group->context = context;
	group->one_host = group->hosts->count == 1;
	/* During an asynchronous init, the user can read the world's rank and size. These stores
	 * pair with the loads in tutti_rank and tutti_size, which take no lock. */
	__atomic_store_n(&group->rank, context->rank, __ATOMIC_RELEASE);
	__atomic_store_n(&group->size, context->size, __ATOMIC_RELEASE);
	return true;
}

static void free_join_count(struct table_entry *entry, void *arg)
{
	(void)arg;
	memory_free(entry);
}

NOINLINE void group_free(tutti_group *group)
{
	if (group->device)
		group->world->backend->forget(group);
	table_visit(&group->join_counts, free_join_count, NULL);
	table_free(&group->join_counts);
	metrics_retire(group);
	journal_forget(&group->world->journal, group->name);
	if (group->context) {
		measurement_free(group->measurement, group->context);
		context_release(group->context);
	}
	list_remove(&group->link);
	memory_free(group->hosts);
	memory_free(group->topology);
	memory_free(group->host_topology);
	memory_free(group->plans);
	memory_free(group);
}

void tutti_group_release(tutti_group *group)
{
	if (!group || group == group->world->group)
		return;

	tutti_runtime *runtime = group->runtime;
	runtime_lock(runtime);
	group_drop(group);
	runtime_leave(runtime);
}

static tutti_status refuse_null(const char *function)
{
	return error_set(error_last(), TUTTI_INVALID, "%s: group is NULL", function);
}

int tutti_rank(const tutti_group *group)
{
	return group ? __atomic_load_n(&group->rank, __ATOMIC_ACQUIRE) : -1;
}

int tutti_size(const tutti_group *group)
{
	return group ? __atomic_load_n(&group->size, __ATOMIC_ACQUIRE) : -1;
}

int tutti_group_translate(const tutti_group *from, int rank, const tutti_group *to)
{
	if (!from || !to || from->world != to->world || rank < 0 || rank >= tutti_size(from))
		return TUTTI_NO_RANK;
	return context_rank_of(to->context, context_member(from->context, rank));
}

const char *tutti_group_name(const tutti_group *group)
{
	return group ? group->name : "";
}

const char *tutti_group_description(const tutti_group *group)
{
	return group ? group->description : "";
}

tutti_status tutti_group_set_description(tutti_group *group, const char *description)
{
	if (!group)
		return refuse_null(__func__);
	if (!description || strnlen(description, TUTTI_DESCRIPTION_MAX + 1) > TUTTI_DESCRIPTION_MAX)
		return error_set(error_last(), TUTTI_INVALID,
				 "description must be a string of at most %d bytes",
				 TUTTI_DESCRIPTION_MAX);
	runtime_lock(group->runtime);
	memmove(group->description, description, strlen(description) + 1);
	runtime_unlock(group->runtime);
	return TUTTI_OK;
}

int64_t tutti_group_timeout(const tutti_group *group)
{
	if (!group)
		return 0;
	runtime_lock(group->runtime);

	int64_t ms = group->timeout_ms;
	runtime_unlock(group->runtime);
	return ms;
}

tutti_status tutti_group_set_timeout(tutti_group *group, int64_t ms)
{
	if (!group)
		return refuse_null(__func__);
	if (ms <= 0 && ms != TUTTI_FOREVER)
		return error_set(error_last(), TUTTI_INVALID,
				 "ms is %lld; a timeout must be positive, or TUTTI_FOREVER",
				 (long long)ms);
	runtime_lock(group->runtime);
	group->timeout_ms = ms;
	runtime_unlock(group->runtime);
	return TUTTI_OK;
}

tutti_status tutti_group_require_majority(tutti_group *group, bool required)
{
	if (!group)
		return refuse_null(__func__);
	runtime_lock(group->runtime);
	group->needs_quorum = required;
	runtime_unlock(group->runtime);
	return TUTTI_OK;
}

void *tutti_alloc(tutti_group *group, size_t bytes)
{
	void *memory = NULL;

	if (!group) {
		refuse_null(__func__);
		return NULL;
	}
	runtime_lock(group->runtime);

	int code = group->size ? heap_alloc(&group->world->net.heap, bytes, &memory) : 0;
	if (code)
		error_system(error_last(), code, "tutti_alloc cannot allocate %zu bytes", bytes);
	else if (!memory)
		error_set(error_last(), TUTTI_INVALID, "%s", world_refusal(group->world)->error);
	runtime_unlock(group->runtime);
	return memory;
}

void tutti_free(tutti_group *group, void *memory)
{
	if (!group || !memory)
		return;
	runtime_lock(group->runtime);
	if (!heap_free(&group->world->net.heap, memory))
		log_write(&group->world->net.settings.log, TUTTI_LOG_WARNING,
			  "tutti_free ignores %p, which is not from this world's tutti_alloc",
			  memory);
	runtime_unlock(group->runtime);
}

tutti_runtime *tutti_group_runtime(tutti_group *group)
{
	return group ? group->runtime : NULL;
}

static tutti_runtime *enter(tutti_group *group)
{
	runtime_lock(group->runtime);
	return group->runtime;
}

static tutti_future *leave(tutti_group *group, tutti_future *future)
{
	runtime_leave(group->runtime);
	return future;
}

tutti_future *tutti_all(tutti_group *group, tutti_future *const *futures, size_t n)
{
	return group ? leave(group, compose_join(enter(group), futures, n, false))
		     : future_constant(FAILURE_NULL_GROUP);
}

tutti_future *tutti_any(tutti_group *group, tutti_future *const *futures, size_t n)
{
	return group ? leave(group, compose_join(enter(group), futures, n, true))
		     : future_constant(FAILURE_NULL_GROUP);
}

tutti_future *tutti_timer(tutti_group *group, int64_t ms)
{
	return group ? leave(group, compose_timer(enter(group), ms))
		     : future_constant(FAILURE_NULL_GROUP);
}

tutti_future *tutti_promise(tutti_group *group)
{
	return group ? leave(group, compose_promise(enter(group)))
		     : future_constant(FAILURE_NULL_GROUP);
}
