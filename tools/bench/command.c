/* The entry point of `tutti bench`, and Tutti's struct bench_library. A timed call is a post
 * followed by an await. */
#include "tools/bench/bench.h"
#include "tools/commands.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <tutti/tutti.h>
#include <unistd.h>

struct session {
	tutti_group *world;
	const tutti_options *options; /* NULL unless an algorithm is forced */
	size_t posted;
	tutti_future *futures[];
};

static bool succeeded(tutti_status status)
{
	return status == TUTTI_OK || bench_fail("%s", tutti_last_error());
}

static tutti_future *start(const struct session *session, const struct bench_case *c,
			   const tutti_part *part)
{
	tutti_group *g = session->world;
	const tutti_options *options = session->options;
	const void *in = part->in;
	void *out = part->out;
	tutti_type type = c->plan->type;
	tutti_op op = c->plan->op;
	int root = c->plan->root;

	switch (c->id) {
	case BENCH_ALLREDUCE:
		return tutti_allreduce(g, in, out, c->count, type, op, options);
	case BENCH_REDUCE:
		return tutti_reduce(g, in, out, c->count, type, op, root, options);
	case BENCH_BROADCAST:
		return tutti_broadcast(g, out, c->count, type, root, options);
	case BENCH_ALLGATHER:
		return tutti_allgather(g, in, out, c->count, type, options);
	case BENCH_GATHER:
		return tutti_gather(g, in, out, c->count, type, root, options);
	case BENCH_SCATTER:
		return tutti_scatter(g, in, out, c->count, type, root, options);
	case BENCH_REDUCE_SCATTER:
		return tutti_reduce_scatter(g, in, out, c->count, type, op, options);
	case BENCH_ALLTOALL:
		return tutti_alltoall(g, in, out, c->count, type, options);
	case BENCH_ALLGATHERV:
		return tutti_allgatherv(g, in, out, c->counts, type, options);
	case BENCH_GATHERV:
		return tutti_gatherv(g, in, out, c->counts, type, root, options);
	case BENCH_SCATTERV:
		return tutti_scatterv(g, in, out, c->counts, type, root, options);
	case BENCH_REDUCE_SCATTERV:
		return tutti_reduce_scatterv(g, in, out, c->counts, type, op, options);
	case BENCH_ALLTOALLV:
		return tutti_alltoallv(g, in, c->counts, out, c->counts, type, options);
	case BENCH_ALLREDUCE_COALESCED:
		return tutti_allreduce_coalesced(g, part, c->parts, type, op, options);
	case BENCH_ALLGATHER_COALESCED:
		return tutti_allgather_coalesced(g, part, c->parts, type, options);
	case BENCH_REDUCE_SCATTER_COALESCED:
		return tutti_reduce_scatter_coalesced(g, part, c->parts, type, op, options);
	default:
		return tutti_barrier(g, options);
	}
}

/* The root sends to the next rank, which sends the same data back. */
static bool ping_pong(tutti_group *world, const struct bench_case *c, const tutti_part *part)
{
	tutti_type type = c->plan->type;
	int rank = c->library->rank, root = c->plan->root, next = (root + 1) % c->library->size;

	if (rank == root) {
		tutti_future *ping = tutti_send(world, part->in, c->count, type, next, 0, NULL);
		tutti_future *pong = tutti_recv(world, part->out, c->count, type, next, 0, NULL);
		bool sent = succeeded(tutti_await(ping));

		if (!sent)
			tutti_abort(pong);
		return succeeded(tutti_await(pong)) && sent;
	}
	return rank != next ||
	       (succeeded(
			tutti_await(tutti_recv(world, part->out, c->count, type, root, 0, NULL))) &&
		succeeded(
			tutti_await(tutti_send(world, part->out, c->count, type, root, 0, NULL))));
}

static bool run(void *self, const struct bench_case *c, const tutti_part *parts)
{
	const struct session *session = self;

	if (c->id == BENCH_PING_PONG)
		return ping_pong(session->world, c, parts);
	return succeeded(tutti_await(start(session, c, parts)));
}

static bool post(void *self, const struct bench_case *c, const tutti_part *parts)
{
	struct session *session = self;

	session->futures[session->posted++] = start(session, c, parts);
	return true;
}

static bool message(void *self, const tutti_message *m)
{
	struct session *session = self;

	session->futures[session->posted++] =
		m->kind == TUTTI_KIND_SEND ? tutti_send(session->world, m->buffer, m->count,
							m->type, m->peer, m->tag, NULL)
					   : tutti_recv(session->world, m->buffer, m->count,
							m->type, m->peer, m->tag, NULL);
	return true;
}

/* Even after a failure every future must be done, because the buffers are freed next. */
static bool wait_for_all(void *self)
{
	struct session *session = self;
	bool ok = true;

	for (size_t i = 0; i < session->posted; i++) {
		if (!ok)
			tutti_abort(session->futures[i]);

		tutti_status status = tutti_await(session->futures[i]);
		ok = ok && succeeded(status);
	}
	session->posted = 0;
	return ok;
}

static bool barrier(void *self)
{
	const struct session *session = self;

	return succeeded(tutti_await(tutti_barrier(session->world, NULL)));
}

static bool combine(void *self, double *values, size_t n, tutti_op op)
{
	const struct session *session = self;

	return succeeded(tutti_await(
		tutti_allreduce(session->world, values, values, n, TUTTI_F64, op, NULL)));
}

static void *alloc(void *self, size_t bytes)
{
	const struct session *session = self;
	void *memory = tutti_alloc(session->world, bytes);

	if (!memory)
		bench_fail("%s", tutti_last_error());
	return memory;
}

static void release(void *self, void *memory)
{
	const struct session *session = self;

	tutti_free(session->world, memory);
}

static int64_t encryption_ns(void *self)
{
	const struct session *session = self;
	int64_t total = 0;

	for (int peer = 0; peer < tutti_size(session->world); peer++) {
		tutti_link_counters link = {.size = sizeof(link)};

		tutti_link_counters_read(session->world, peer, &link);
		total += link.encryption_ns;
	}
	return total;
}

static bool sweep_world(const struct bench_plan *plan, struct session *session)
{
	const struct bench_library library = {
		.name = "tutti",
		.rank = tutti_rank(session->world),
		.size = tutti_size(session->world),
		.self = session,
		.run = run,
		.post = post,
		.message = message,
		.wait = wait_for_all,
		.barrier = barrier,
		.combine = combine,
		.alloc = alloc,
		.free = release,
		.encryption_ns = encryption_ns,
	};
	enum bench_outcome outcome = bench_sweep(plan, &library);

	/* A launcher ends the job when any rank fails, so wait until rank 0 has printed. */
	if (outcome == BENCH_WRONG)
		barrier(session);
	return outcome == BENCH_RIGHT;
}

static int be_a_rank(const struct bench_plan *plan)
{
	const tutti_options forced = {.size = sizeof(forced), .algorithm = plan->algorithm};
	struct session *session =
		calloc(1, sizeof(*session) +
				  plan->in_flight * BENCH_MESSAGES_MAX * sizeof(tutti_future *));
	bool ok = session ? succeeded(tutti_init(NULL, &session->world))
			  : bench_fail("out of memory");

	if (session && ok) {
		session->options = plan->algorithm ? &forced : NULL;
		ok = sweep_world(plan, session);
		ok = succeeded(tutti_finalize(session->world)) && ok;
	}
	free(session);
	return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* Starts the ranks by passing this command line to `tutti run`, with --ranks=0 appended. */
static int start_ranks(int ranks, int argc, char **argv)
{
	char program[PATH_MAX] = "", count[16];
	char *head[] = {"run", "-n", count, program, "bench"};
	size_t n = sizeof(head) / sizeof(*head);

	if (readlink("/proc/self/exe", program, sizeof(program) - 1) < 0) {
		bench_fail("cannot find this program in /proc: %s; use 'tutti run'",
			   strerror(errno));
		return EXIT_FAILURE;
	}

	char **words = (char **)calloc(n + (size_t)argc + 1, sizeof(*words));
	if (!words) {
		bench_fail("out of memory");
		return EXIT_FAILURE;
	}
	snprintf(count, sizeof(count), "%d", ranks);
	memcpy((void *)words, (void *)head, sizeof(head));
	for (int i = 1; i < argc; i++)
		words[n++] = argv[i];
	words[n++] = "--ranks=0";

	int status = run_main((int)n, words);
	free((void *)words);
	return status;
}

/* Whether `typed` equals `name`, ignoring letter case and surrounding spaces. */
static bool spells(const char *typed, const char *name)
{
	size_t length = strlen(name);

	typed += strspn(typed, " \t");
	return strncasecmp(typed, name, length) == 0 &&
	       !typed[length + strspn(typed + length, " \t")];
}

/* Replaces plan->algorithm with the library's spelling. Returns 0, or EXIT_USAGE if operation `id`
 * has no such algorithm. */
static int resolve_algorithm(struct bench_plan *plan, enum bench_id id)
{
	char known[512] = "";
	const char *name;

	for (size_t i = 0; (name = tutti_algorithm_name(bench_operations[id].kind, i)); i++) {
		size_t used = strlen(known);

		if (spells(plan->algorithm, name)) {
			plan->algorithm = name;
			return 0;
		}
		snprintf(known + used, sizeof(known) - used, "%s%s", i ? ", " : "", name);
	}
	return options_refuse(&bench_command, "%s has no algorithm '%.80s'; it has %s",
			      bench_operations[id].name, plan->algorithm,
			      *known ? known : "none to choose from");
}

int bench_main(int argc, char **argv)
{
	struct bench_plan plan;
	struct parsed_options parsed = bench_plan_parse(&plan, argc, argv);

	if (!parsed.proceed)
		return parsed.exit_status;
	for (enum bench_id id = 0; plan.algorithm && id < BENCH_OPERATIONS; id++)
		if (plan.wanted[id] && resolve_algorithm(&plan, id))
			return EXIT_USAGE;
	return plan.ranks ? start_ranks(plan.ranks, argc, argv) : be_a_rank(&plan);
}
