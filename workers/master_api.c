/* The master's public calls. Each command checks its arguments and turns them into requests. The
 * worker checks what only it can know, such as whether a buffer exists. */
#include "workers/proxy.h"

#include "runtime/base/memory.h"
#include "runtime/base/sized.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* Collects a command's requests. Once `error` is set, further checks and requests are ignored. */
struct command_builder {
	tutti_master *master;
	struct command_spec spec;
	tutti_options options;
	struct list requests;
	size_t count;
	struct error error;
};

PRINTF(3, 4)
static bool require(struct command_builder *builder, bool holds, const char *format, ...)
{
	va_list args;

	if (!holds && builder->error.status == TUTTI_OK) {
		va_start(args, format);
		error_vset(&builder->error, TUTTI_INVALID, format, args);
		va_end(args);
	}
	return builder->error.status == TUTTI_OK;
}

static bool require_name(struct command_builder *builder, const char *name, const char *argument)
{
	return require(builder, !name || strnlen(name, TUTTI_NAME_MAX + 1) <= TUTTI_NAME_MAX,
		       "%s is longer than %d bytes", argument, TUTTI_NAME_MAX);
}

static void require_memory(struct command_builder *builder, const void *memory,
			   const char *argument, size_t bytes, const char *size_argument)
{
	require(builder, memory || bytes == 0, "%s is NULL, but %s is %zu", argument, size_argument,
		bytes);
	require(builder, bytes <= TUTTI_COMMAND_MAX, "%s is %zu, and a command carries at most %zu",
		size_argument, bytes, TUTTI_COMMAND_MAX);
}

static bool is_worker(const tutti_master *master, int rank)
{
	return master && rank >= 0 && rank < master->size && rank != tutti_rank(master->control);
}

static void require_worker(struct command_builder *builder, int worker)
{
	require(builder, is_worker(builder->master, worker),
		"worker is %d, which is the master or no rank of the group", worker);
}

static void require_handle(struct command_builder *builder, tutti_handle buffer)
{
	require(builder, buffer && is_worker(builder->master, handle_worker(buffer)),
		"buffer is %#" PRIx64 ", which is no handle from tutti_master_create", buffer);
}

static void begin(struct command_builder *builder, tutti_master *master, struct command_spec spec,
		  const tutti_options *options)
{
	const tutti_options *ours = &builder->options;

	builder->master = master;
	builder->spec = spec;
	builder->count = 0;
	builder->error.status = TUTTI_OK;
	list_init(&builder->requests);
	sized_read(&builder->options, sizeof(builder->options), options, "options",
		   &builder->error);
	require(builder, master, "master is NULL");
	require(builder, ours->timeout_ms >= TUTTI_FOREVER, "options.timeout_ms is %" PRId64,
		ours->timeout_ms);
	require(builder, !ours->after, "options.after is set, but commands keep their call order");
	require(builder, !ours->timing, "options.timing is set, but commands are not timed");
	require_name(builder, ours->name, "options.name");
	require_name(builder, ours->algorithm, "options.algorithm");
}

static void add(struct command_builder *builder, int worker, struct worker_request request,
		const char *name, const void *payload)
{
	if (builder->error.status != TUTTI_OK)
		return;

	struct outgoing_request *outgoing = memory_alloc(sizeof(*outgoing) + request.payload);
	if (!outgoing) {
		error_set(&builder->error, TUTTI_NO_MEMORY, "no memory to copy %" PRIu64 " bytes",
			  request.payload);
		return;
	}
	request.verb = builder->spec.verb;
	if (name)
		memcpy(request.name, name, strlen(name) + 1);
	*outgoing = (struct outgoing_request){.proxy = &builder->master->proxies[worker],
					      .request = request};
	if (payload)
		memcpy(outgoing->payload, payload, request.payload);
	list_append(&builder->requests, &outgoing->link);
	builder->count++;
}

static void post(struct command *command, struct list *requests)
{
	bool collective = command->spec.verb == VERB_COLLECTIVE;
	uint64_t epoch = collective ? command->master->collectives++ / EPOCH_COLLECTIVES : 0;

	/* The extra one keeps an early reply from completing the command. */
	command->unanswered = command->reply_count + 1;
	for (size_t i = 0; i < command->reply_count; i++) {
		struct outgoing_request *outgoing =
			OWNER(list_pop(requests), struct outgoing_request, link);

		command->replies[i].command = command;
		command->replies[i].worker = outgoing->proxy->worker;
		if (collective)
			outgoing->request.offset = epoch;
		proxy_post(outgoing->proxy, outgoing, &command->replies[i]);
	}
	command_answer(command, TUTTI_NO_RANK, TUTTI_OK, "");
}

static tutti_future *start(struct command *command, struct list *requests)
{
	tutti_future *future = NULL;

	/* A collective must reach all of its members or none. */
	LIST_EACH(at, requests) {
		const struct worker_proxy *proxy = OWNER(at, struct outgoing_request, link)->proxy;

		if (!future && command->spec.verb == VERB_COLLECTIVE && proxy->failure.status)
			future = command_refuse(command->master, proxy->failure.status,
						"%s on worker %d: %s", command->label,
						proxy->worker, proxy->failure.text);
	}
	if (!future)
		future = command_prepare(command);
	if (!has_failed(future)) {
		post(command, requests);
		return future;
	}
	tutti_abort(command->outcome);
	tutti_abort(command->delivery);
	command_free_if_unused(command);
	return future;
}

static tutti_future *submit(struct command_builder *builder)
{
	tutti_master *master = builder->master;
	const char *what = builder->spec.what, *name = builder->options.name;
	size_t bytes = sizeof(struct command) + builder->count * sizeof(struct expected_reply);
	struct command *command = NULL;
	tutti_future *future;

	if (builder->error.status != TUTTI_OK) {
		future = command_refuse(master, builder->error.status, "%s: %s", what,
					builder->error.text);
	} else if (!(command = memory_zalloc(1, bytes))) {
		future = command_refuse(master, TUTTI_NO_MEMORY, "no memory for %s", what);
	} else {
		command->master = master;
		command->spec = builder->spec;
		command->reply_count = builder->count;
		command->timeout_ms = builder->options.timeout_ms;
		(void)snprintf(command->label, sizeof(command->label), name ? "%s '%s'" : "%s",
			       what, name);
		master_lock(master);
		future = start(command, &builder->requests);
		master_unlock(master);
	}
	while (!list_empty(&builder->requests))
		memory_free(OWNER(list_pop(&builder->requests), struct outgoing_request, link));
	return future;
}

/* Serial numbers are unique in the process, so a handle from an earlier master never names a new
 * buffer. */
static uint64_t next_serial(void)
{
	static _Atomic uint64_t made;

	return ++made % (UINT64_C(1) << HANDLE_SERIAL_BITS);
}

tutti_future *tutti_master_create(tutti_master *master, int worker, size_t bytes,
				  tutti_handle *buffer, const tutti_options *options)
{
	struct command_builder builder;
	tutti_handle handle = 0;

	begin(&builder, master, (struct command_spec){.verb = VERB_CREATE, .what = "create"},
	      options);
	require_worker(&builder, worker);
	require(&builder, buffer, "buffer is NULL");
	if (require(&builder, bytes <= BUFFER_MAX, "bytes is %zu, and a buffer holds at most %zu",
		    bytes, BUFFER_MAX))
		handle = (tutti_handle)worker << HANDLE_SERIAL_BITS | next_serial();
	if (buffer)
		*buffer = handle;
	add(&builder, worker, (struct worker_request){.buffer = handle, .size = bytes}, NULL, NULL);
	return submit(&builder);
}

tutti_future *tutti_master_free(tutti_master *master, tutti_handle buffer,
				const tutti_options *options)
{
	struct command_builder builder;

	begin(&builder, master, (struct command_spec){.verb = VERB_FREE, .what = "free"}, options);
	require_handle(&builder, buffer);
	add(&builder, handle_worker(buffer), (struct worker_request){.buffer = buffer}, NULL, NULL);
	return submit(&builder);
}

tutti_future *tutti_master_write(tutti_master *master, tutti_handle buffer, size_t offset,
				 const void *in, size_t bytes, const tutti_options *options)
{
	struct command_builder builder;

	begin(&builder, master, (struct command_spec){.verb = VERB_WRITE, .what = "write"},
	      options);
	require_handle(&builder, buffer);
	require_memory(&builder, in, "in", bytes, "bytes");
	add(&builder, handle_worker(buffer),
	    (struct worker_request){.buffer = buffer, .offset = offset, .payload = bytes}, NULL,
	    in);
	return submit(&builder);
}

tutti_future *tutti_master_read(tutti_master *master, tutti_handle buffer, size_t offset, void *out,
				size_t bytes, const tutti_options *options)
{
	struct command_builder builder;

	begin(&builder, master, (struct command_spec){VERB_READ, "read", out, bytes, NULL},
	      options);
	require_handle(&builder, buffer);
	require_memory(&builder, out, "out", bytes, "bytes");
	add(&builder, handle_worker(buffer),
	    (struct worker_request){.buffer = buffer, .offset = offset, .size = bytes}, NULL, NULL);
	return submit(&builder);
}

tutti_future *tutti_master_call(tutti_master *master, int worker, const char *function,
				const void *in, size_t bytes, void *out, size_t capacity,
				size_t *out_bytes, const tutti_options *options)
{
	struct command_builder builder;
	char what[TUTTI_NAME_MAX + sizeof("call of ")] = "call";

	begin(&builder, master, (struct command_spec){VERB_CALL, what, out, capacity, out_bytes},
	      options);
	require(&builder, function, "function is NULL");
	if (require_name(&builder, function, "function"))
		(void)snprintf(what, sizeof(what), "call of %s", function);
	require_worker(&builder, worker);
	require_memory(&builder, in, "in", bytes, "bytes");
	require_memory(&builder, out, "out", capacity, "capacity");
	add(&builder, worker, (struct worker_request){.size = capacity, .payload = bytes}, function,
	    in);
	return submit(&builder);
}

/* Sets workers[i] to the rank of members[i]. The array must have master->size more entries, all
 * zero, which are used to find duplicates. */
static void find_workers(struct command_builder *builder, const tutti_member *members, size_t n,
			 int *workers)
{
	int *listed = workers + n;

	for (size_t i = 0; i < n; i++) {
		tutti_handle in = members[i].in, out = members[i].out;

		workers[i] = handle_worker(in ? in : out);
		require(builder, (in || out) && is_worker(builder->master, workers[i]),
			"members[%zu] has no handle from tutti_master_create", i);
		if (!require(builder, !out || handle_worker(out) == workers[i],
			     "members[%zu] has its in and out on different workers", i))
			return;
		require(builder, !listed[workers[i]]++, "members[%zu] lists worker %d again", i,
			workers[i]);
	}
}

static void add_members(struct command_builder *builder, const tutti_member *members, size_t n,
			struct worker_request request)
{
	int *workers = memory_zalloc(n + (size_t)builder->master->size, sizeof(int));

	if (!workers) {
		error_set(&builder->error, TUTTI_NO_MEMORY, "no memory for %zu members", n);
		return;
	}
	find_workers(builder, members, n, workers);
	request.payload = n * sizeof(int);
	request.precise = builder->options.precise;
	for (size_t i = 0; i < n; i++) {
		request.in = members[i].in;
		request.buffer = members[i].out;
		add(builder, workers[i], request, builder->options.algorithm, workers);
	}
	memory_free(workers);
}

tutti_future *tutti_master_collective(tutti_master *master, tutti_kind kind,
				      const tutti_member *members, size_t n, size_t count,
				      tutti_type type, tutti_op op, int root,
				      const tutti_options *options)
{
	const struct collective_shape *shape = collective_shape(kind);
	size_t width = tutti_type_size(type);
	struct command_builder builder;

	begin(&builder, master,
	      (struct command_spec){.verb = VERB_COLLECTIVE,
				    .what = shape ? tutti_kind_name(kind) : "collective"},
	      options);
	require(&builder, shape, "kind is %s, which workers do not run", tutti_kind_name(kind));
	if (!master || !shape)
		return submit(&builder);
	require(&builder, members, "members is NULL");
	require(&builder, n > 0 && n < (size_t)master->size, "n is %zu, and there are %d workers",
		n, master->size - 1);
	require(&builder, width > 0, "type is %d, which is no built-in type", (int)type);
	require(&builder, !shape->reduces || (unsigned)op <= TUTTI_MAXLOC,
		"op is %d, which is no built-in reduction", (int)op);
	require(&builder, !(shape->in_at_root || shape->out_at_root) || (size_t)root < n,
		"root is %d, which is no index into %zu members", root, n);
	if (require(&builder, width == 0 || count <= BUFFER_MAX / width,
		    "count is %zu, which is more than a buffer holds", count))
		add_members(
			&builder, members, n,
			(struct worker_request){
				.kind = kind, .size = count, .type = type, .op = op, .root = root});
	return submit(&builder);
}

tutti_future *tutti_master_shutdown(tutti_master *master, const tutti_options *options)
{
	struct command_builder builder;

	begin(&builder, master, (struct command_spec){.verb = VERB_SHUTDOWN, .what = "shutdown"},
	      options);
	if (!master)
		return submit(&builder);
	for (int rank = 0; rank < master->size; rank++)
		if (is_worker(master, rank))
			add(&builder, rank, (struct worker_request){0}, NULL, NULL);

	/* From here on a callback may free the master. */
	tutti_future *lifetime = tutti_retain(master->lifetime);
	tutti_future *future = submit(&builder);
	if (has_failed(future))
		tutti_abort(lifetime);
	tutti_release(lifetime);
	return future;
}

static void on_lifetime_ended(tutti_future *lifetime, void *arg)
{
	tutti_master *master = arg;

	(void)lifetime;
	pthread_mutex_lock(&master->lock);
	for (int rank = 0; rank < master->size; rank++)
		if (rank != tutti_rank(master->control))
			proxy_hang_up(&master->proxies[rank], TUTTI_ABORTED,
				      "the master stopped waiting for its workers");
	master_unlock(master);
}

static tutti_status open_master(tutti_master *master, tutti_group *group, struct error *error)
{
	for (int rank = 0; rank < master->size; rank++) {
		struct worker_proxy *proxy = &master->proxies[rank];

		proxy->master = master;
		proxy->worker = rank;
		list_init(&proxy->requests);
		list_init(&proxy->replies);
	}
	if (protocol_join(group, &master->control, error) != TUTTI_OK)
		return error->status;

	master->lifetime = tutti_promise(master->control);
	if (tutti_test(master->lifetime) != TUTTI_PENDING ||
	    !master_watch(master, master->lifetime, on_lifetime_ended, master))
		return error_set(error, TUTTI_NO_MEMORY, "no memory for a master");
	return TUTTI_OK;
}

tutti_status tutti_master_open(tutti_group *group, tutti_master **master)
{
	struct error *error = error_last();

	if (master)
		*master = NULL;
	if (!group || !master)
		return error_set(error, TUTTI_INVALID, "tutti_master_open: %s is NULL",
				 group ? "master" : "group");

	int size = tutti_size(group);
	tutti_master *made = memory_zalloc(1, sizeof(*made) + size * sizeof(struct worker_proxy));
	if (!made)
		return error_set(error, TUTTI_NO_MEMORY, "no memory for a master of %d ranks",
				 size);
	made->size = size;
	made->proxies = (struct worker_proxy *)(made + 1);
	pthread_mutex_init(&made->lock, NULL);

	master_lock(made);
	tutti_status status = open_master(made, group, error);
	if (status == TUTTI_OK)
		*master = made;
	master_unlock(made);
	return status;
}
