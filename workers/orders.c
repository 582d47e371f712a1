/* The master's public commands: each checks its arguments and turns them into requests. What only
 * a worker can know, such as whether a buffer exists, is checked there. */
#include "workers/master.h"

#include "runtime/base/memory.h"
#include "runtime/base/sized.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* A command in the making. After the first failure, the functions below do nothing. */
struct draft {
	tutti_master *master;
	struct order order;
	tutti_options options;
	struct list parcels;
	struct error error;
};

PRINTF(3, 4) static bool require(struct draft *draft, bool holds, const char *format, ...)
{
	va_list args;

	if (!holds && draft->error.status == TUTTI_OK) {
		va_start(args, format);
		error_vset(&draft->error, TUTTI_INVALID, format, args);
		va_end(args);
	}
	return draft->error.status == TUTTI_OK;
}

static bool require_name(struct draft *draft, const char *name, const char *argument)
{
	return require(draft, !name || strnlen(name, TUTTI_NAME_MAX + 1) <= TUTTI_NAME_MAX,
		       "%s is longer than %d bytes", argument, TUTTI_NAME_MAX);
}

static void require_memory(struct draft *draft, const void *memory, const char *argument,
			   size_t bytes, const char *size_argument)
{
	require(draft, memory || bytes == 0, "%s is NULL, but %s is %zu", argument, size_argument,
		bytes);
	require(draft, bytes <= TUTTI_COMMAND_MAX, "%s is %zu, and a command carries at most %zu",
		size_argument, bytes, TUTTI_COMMAND_MAX);
}

static bool is_worker(const tutti_master *master, int rank)
{
	return master && rank >= 0 && rank < master->size && rank != tutti_rank(master->line);
}

static bool is_handle(const tutti_master *master, tutti_handle handle)
{
	return handle != 0 && is_worker(master, handle_worker(handle));
}

static void require_worker(struct draft *draft, int worker)
{
	require(draft, is_worker(draft->master, worker),
		"worker is %d, which is the master or no rank of the group", worker);
}

static void require_handle(struct draft *draft, tutti_handle buffer)
{
	require(draft, is_handle(draft->master, buffer),
		"buffer is %#" PRIx64 ", which is no handle from tutti_master_create", buffer);
}

static void begin(struct draft *draft, tutti_master *master, struct order order,
		  const tutti_options *options)
{
	const tutti_options *ours = &draft->options;

	draft->master = master;
	draft->order = order;
	draft->error.status = TUTTI_OK;
	list_init(&draft->parcels);
	sized_read(&draft->options, sizeof(draft->options), options, "options", &draft->error);
	require(draft, master, "master is NULL");
	require(draft, ours->timeout_ms >= TUTTI_FOREVER, "options.timeout_ms is %" PRId64,
		ours->timeout_ms);
	require(draft, !ours->after, "options.after is set, but commands keep their call order");
	require(draft, !ours->timing, "options.timing is set, but commands are not timed");
	require_name(draft, ours->name, "options.name");
	require_name(draft, ours->algorithm, "options.algorithm");
}

static void add(struct draft *draft, int worker, struct request request, const char *name,
		const void *payload)
{
	if (draft->error.status != TUTTI_OK)
		return;

	struct parcel *parcel = memory_alloc(sizeof(*parcel) + request.payload);
	if (!parcel) {
		error_set(&draft->error, TUTTI_NO_MEMORY, "no memory to copy %" PRIu64 " bytes",
			  request.payload);
		return;
	}
	request.verb = draft->order.verb;
	if (name)
		memcpy(request.name, name, strlen(name) + 1);
	*parcel = (struct parcel){.channel = &draft->master->channels[worker], .request = request};
	if (payload)
		memcpy(parcel->payload, payload, request.payload);
	list_append(&draft->parcels, &parcel->link);
}

static tutti_future *submit(struct draft *draft)
{
	if (draft->error.status == TUTTI_OK)
		return command_submit(draft->master, &draft->order, &draft->parcels,
				      &draft->options);
	parcels_free(&draft->parcels);
	return command_refuse(draft->master, draft->error.status, "%s: %s", draft->order.what,
			      draft->error.text);
}

/* Counted for the whole process, so that a handle from an earlier master names no new buffer. */
static uint64_t next_serial(void)
{
	static _Atomic uint64_t made;

	return ++made % (UINT64_C(1) << HANDLE_SERIAL_BITS);
}

tutti_future *tutti_master_create(tutti_master *master, int worker, size_t bytes,
				  tutti_handle *buffer, const tutti_options *options)
{
	struct draft draft;
	tutti_handle handle = 0;

	begin(&draft, master, (struct order){.verb = VERB_CREATE, .what = "create"}, options);
	require_worker(&draft, worker);
	require(&draft, buffer, "buffer is NULL");
	if (require(&draft, bytes <= BUFFER_MAX, "bytes is %zu, and a buffer holds at most %zu",
		    bytes, BUFFER_MAX))
		handle = (tutti_handle)worker << HANDLE_SERIAL_BITS | next_serial();
	if (buffer)
		*buffer = handle;
	add(&draft, worker, (struct request){.buffer = handle, .size = bytes}, NULL, NULL);
	return submit(&draft);
}

tutti_future *tutti_master_free(tutti_master *master, tutti_handle buffer,
				const tutti_options *options)
{
	struct draft draft;

	begin(&draft, master, (struct order){.verb = VERB_FREE, .what = "free"}, options);
	require_handle(&draft, buffer);
	add(&draft, handle_worker(buffer), (struct request){.buffer = buffer}, NULL, NULL);
	return submit(&draft);
}

tutti_future *tutti_master_write(tutti_master *master, tutti_handle buffer, size_t offset,
				 const void *in, size_t bytes, const tutti_options *options)
{
	struct draft draft;

	begin(&draft, master, (struct order){.verb = VERB_WRITE, .what = "write"}, options);
	require_handle(&draft, buffer);
	require_memory(&draft, in, "in", bytes, "bytes");
	add(&draft, handle_worker(buffer),
	    (struct request){.buffer = buffer, .offset = offset, .payload = bytes}, NULL, in);
	return submit(&draft);
}

tutti_future *tutti_master_read(tutti_master *master, tutti_handle buffer, size_t offset, void *out,
				size_t bytes, const tutti_options *options)
{
	struct draft draft;

	begin(&draft, master, (struct order){VERB_READ, "read", out, bytes, NULL}, options);
	require_handle(&draft, buffer);
	require_memory(&draft, out, "out", bytes, "bytes");
	add(&draft, handle_worker(buffer),
	    (struct request){.buffer = buffer, .offset = offset, .size = bytes}, NULL, NULL);
	return submit(&draft);
}

tutti_future *tutti_master_call(tutti_master *master, int worker, const char *function,
				const void *in, size_t bytes, void *out, size_t capacity,
				size_t *out_bytes, const tutti_options *options)
{
	struct draft draft;
	char what[TUTTI_NAME_MAX + sizeof("call of ")] = "call";

	begin(&draft, master, (struct order){VERB_CALL, what, out, capacity, out_bytes}, options);
	require(&draft, function, "function is NULL");
	if (require_name(&draft, function, "function"))
		(void)snprintf(what, sizeof(what), "call of %s", function);
	require_worker(&draft, worker);
	require_memory(&draft, in, "in", bytes, "bytes");
	require_memory(&draft, out, "out", capacity, "capacity");
	add(&draft, worker, (struct request){.size = capacity, .payload = bytes}, function, in);
	return submit(&draft);
}

/* Fills `workers` from the members' handles. Its last master->size entries are zeroed scratch. */
static void find_workers(struct draft *draft, const tutti_member *members, size_t n, int *workers)
{
	int *listed = workers + n;

	for (size_t i = 0; i < n; i++) {
		tutti_handle in = members[i].in, out = members[i].out;

		workers[i] = handle_worker(in ? in : out);
		require(draft, is_handle(draft->master, in ? in : out),
			"members[%zu] has no handle from tutti_master_create", i);
		if (!require(draft, !out || handle_worker(out) == workers[i],
			     "members[%zu] has its in and out on different workers", i))
			return;
		require(draft, !listed[workers[i]]++, "members[%zu] lists worker %d again", i,
			workers[i]);
	}
}

static void add_members(struct draft *draft, const tutti_member *members, size_t n,
			struct request request)
{
	int *workers = memory_zalloc(n + (size_t)draft->master->size, sizeof(int));

	if (!workers) {
		error_set(&draft->error, TUTTI_NO_MEMORY, "no memory for %zu members", n);
		return;
	}
	find_workers(draft, members, n, workers);
	request.payload = n * sizeof(int);
	request.precise = draft->options.precise;
	for (size_t i = 0; i < n; i++) {
		request.in = members[i].in;
		request.buffer = members[i].out;
		add(draft, workers[i], request, draft->options.algorithm, workers);
	}
	memory_free(workers);
}

tutti_future *tutti_master_collective(tutti_master *master, tutti_kind kind,
				      const tutti_member *members, size_t n, size_t count,
				      tutti_type type, tutti_op op, int root,
				      const tutti_options *options)
{
	const struct shape *shape = wire_shape(kind);
	size_t width = tutti_type_size(type);
	struct draft draft;

	begin(&draft, master,
	      (struct order){.verb = VERB_COLLECTIVE,
			     .what = shape ? tutti_kind_name(kind) : "collective"},
	      options);
	require(&draft, shape, "kind is %s, which workers do not run", tutti_kind_name(kind));
	if (!master || !shape)
		return submit(&draft);
	require(&draft, members, "members is NULL");
	require(&draft, n > 0 && n < (size_t)master->size, "n is %zu, and there are %d workers", n,
		master->size - 1);
	require(&draft, width > 0, "type is %d, which is no built-in type", (int)type);
	require(&draft, !shape->reduces || (unsigned)op <= TUTTI_BXOR,
		"op is %d, which is no built-in reduction", (int)op);
	require(&draft, !(shape->in_at_root || shape->out_at_root) || (size_t)root < n,
		"root is %d, which is no index into %zu members", root, n);
	if (require(&draft, width == 0 || count <= BUFFER_MAX / width,
		    "count is %zu, which is more than a buffer holds", count))
		add_members(
			&draft, members, n,
			(struct request){
				.kind = kind, .size = count, .type = type, .op = op, .root = root});
	return submit(&draft);
}

tutti_future *tutti_master_shutdown(tutti_master *master, const tutti_options *options)
{
	struct draft draft;

	begin(&draft, master, (struct order){.verb = VERB_SHUTDOWN, .what = "shutdown"}, options);
	if (!master)
		return submit(&draft);
	for (int rank = 0; rank < master->size; rank++)
		if (is_worker(master, rank))
			add(&draft, rank, (struct request){0}, NULL, NULL);

	/* From here on a callback may free the master. */
	tutti_future *life = tutti_retain(master->life);
	tutti_future *future = submit(&draft);
	if (*tutti_future_error(future))
		tutti_abort(life);
	tutti_release(life);
	return future;
}
