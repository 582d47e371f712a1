/* An MPI as a library under test: `tutti bench`, with the same options and the same measuring code,
 * started by mpirun. A call is MPI's blocking one, and only posts use the nonblocking forms. A
 * coalesced call is one call for each part, as MPI has no such form. MPI ends the job on an error.
 */
#include "tools/bench/bench.h"

#include <limits.h>
#include <mpi.h>
#include <stdlib.h>

/* Calls MPI_name, or with a request its nonblocking twin. */
#define CALL(name, twin, ...) \
	(request ? MPI_##twin(__VA_ARGS__, MPI_COMM_WORLD, request) \
		 : MPI_##name(__VA_ARGS__, MPI_COMM_WORLD))

struct session {
	MPI_Datatype type;
	MPI_Op op;
	int *counts, *offsets; /* of the blocks of an uneven form */
	MPI_Request *requests;
	int posted;
};

static bool translate(struct session *session, const struct bench_plan *plan)
{
	const MPI_Datatype types[BENCH_TYPES] = {
		[TUTTI_F32] = MPI_FLOAT,    [TUTTI_F64] = MPI_DOUBLE,   [TUTTI_I8] = MPI_INT8_T,
		[TUTTI_U8] = MPI_UINT8_T,   [TUTTI_I16] = MPI_INT16_T,  [TUTTI_U16] = MPI_UINT16_T,
		[TUTTI_I32] = MPI_INT32_T,  [TUTTI_U32] = MPI_UINT32_T, [TUTTI_I64] = MPI_INT64_T,
		[TUTTI_U64] = MPI_UINT64_T,
	};
	const MPI_Op ops[BENCH_REDUCTIONS] = {
		[TUTTI_SUM] = MPI_SUM,   [TUTTI_PRODUCT] = MPI_PROD, [TUTTI_MIN] = MPI_MIN,
		[TUTTI_MAX] = MPI_MAX,   [TUTTI_BAND] = MPI_BAND,    [TUTTI_BOR] = MPI_BOR,
		[TUTTI_BXOR] = MPI_BXOR,
	};

	session->type = types[plan->type];
	session->op = ops[plan->op];
	if (!session->type || !session->op)
		return bench_fail("MPI has no %s of %s", bench_reductions[plan->op],
				  bench_type_names[plan->type]);
	if (plan->algorithm || plan->ranks)
		return bench_fail("--algorithm and --ranks are for Tutti; use mpirun's options");
	return true;
}

static bool prepare(void *self, const struct bench_case *c)
{
	struct session *session = self;
	int offset = 0;

	if (c->in_count > INT_MAX || c->out_count > INT_MAX)
		return bench_fail("%zu bytes are more than MPI's counts can say", c->bytes);
	if (c->in_place && bench_operations[c->id].kind == TUTTI_KIND_REDUCE_SCATTER)
		return bench_fail("MPI's reduce_scatter in place leaves its result elsewhere");
	for (int r = 0; bench_operations[c->id].traits & BENCH_UNEVEN && r < c->library->size;
	     r++) {
		session->counts[r] = (int)c->counts[r];
		session->offsets[r] = offset;
		offset += session->counts[r];
	}
	return true;
}

static int call(const struct session *session, const struct bench_case *c, const tutti_part *part,
		MPI_Request *request)
{
	const int *counts = session->counts, *offsets = session->offsets;
	int n = (int)c->count, own = counts[c->library->rank], root = c->plan->root;
	bool aliased = c->in_place && c->in_count && c->out_count;
	const void *in = aliased ? MPI_IN_PLACE : part->in;
	void *out = part->out, *scattered = aliased ? MPI_IN_PLACE : out;
	MPI_Datatype type = session->type;
	MPI_Op op = session->op;

	switch (c->id) {
	case BENCH_ALLREDUCE:
	case BENCH_ALLREDUCE_COALESCED:
		return CALL(Allreduce, Iallreduce, in, out, n, type, op);
	case BENCH_REDUCE:
		return CALL(Reduce, Ireduce, in, out, n, type, op, root);
	case BENCH_BROADCAST:
		return CALL(Bcast, Ibcast, out, n, type, root);
	case BENCH_ALLGATHER:
	case BENCH_ALLGATHER_COALESCED:
		return CALL(Allgather, Iallgather, in, n, type, out, n, type);
	case BENCH_GATHER:
		return CALL(Gather, Igather, in, n, type, out, n, type, root);
	case BENCH_SCATTER:
		return CALL(Scatter, Iscatter, part->in, n, type, scattered, n, type, root);
	case BENCH_REDUCE_SCATTER:
	case BENCH_REDUCE_SCATTER_COALESCED:
		return CALL(Reduce_scatter_block, Ireduce_scatter_block, in, out, n, type, op);
	case BENCH_ALLTOALL:
		return CALL(Alltoall, Ialltoall, in, n, type, out, n, type);
	case BENCH_ALLGATHERV:
		return CALL(Allgatherv, Iallgatherv, in, own, type, out, counts, offsets, type);
	case BENCH_GATHERV:
		return CALL(Gatherv, Igatherv, in, own, type, out, counts, offsets, type, root);
	case BENCH_SCATTERV:
		return CALL(Scatterv, Iscatterv, part->in, counts, offsets, type, scattered, own,
			    type, root);
	case BENCH_REDUCE_SCATTERV:
		return CALL(Reduce_scatter, Ireduce_scatter, in, out, counts, type, op);
	case BENCH_ALLTOALLV:
		return CALL(Alltoallv, Ialltoallv, in, counts, offsets, type, out, counts, offsets,
			    type);
	default:
		return request ? MPI_Ibarrier(MPI_COMM_WORLD, request)
			       : MPI_Barrier(MPI_COMM_WORLD);
	}
}

static void ping_pong(MPI_Datatype type, const struct bench_case *c, const tutti_part *part)
{
	int rank = c->library->rank, root = c->plan->root, next = (root + 1) % c->library->size;
	int n = (int)c->count;

	if (rank == root) {
		MPI_Sendrecv(part->in, n, type, next, 0, part->out, n, type, next, 0,
			     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	} else if (rank == next) {
		MPI_Recv(part->out, n, type, root, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
		MPI_Send(part->out, n, type, root, 0, MPI_COMM_WORLD);
	}
}

static bool run(void *self, const struct bench_case *c, const tutti_part *parts)
{
	const struct session *session = self;

	if (c->id == BENCH_PING_PONG)
		ping_pong(session->type, c, parts);
	else
		for (size_t i = 0; i < c->parts; i++)
			call(session, c, &parts[i], NULL);
	return true;
}

static bool post(void *self, const struct bench_case *c, const tutti_part *parts)
{
	struct session *session = self;

	for (size_t i = 0; i < c->parts; i++)
		call(session, c, &parts[i], &session->requests[session->posted++]);
	return true;
}

static bool message(void *self, const tutti_message *m)
{
	struct session *session = self;
	MPI_Request *request = &session->requests[session->posted++];

	if (m->kind == TUTTI_KIND_SEND)
		MPI_Isend(m->buffer, (int)m->count, session->type, m->peer, (int)m->tag,
			  MPI_COMM_WORLD, request);
	else
		MPI_Irecv(m->buffer, (int)m->count, session->type, m->peer, (int)m->tag,
			  MPI_COMM_WORLD, request);
	return true;
}

static bool wait_for_all(void *self)
{
	struct session *session = self;
	/* Through a volatile, or GCC takes MPICH's constant for an array that is too short. */
	MPI_Status *volatile ignored = MPI_STATUSES_IGNORE;

	MPI_Waitall(session->posted, session->requests, ignored);
	session->posted = 0;
	return true;
}

static bool barrier(void *self)
{
	(void)self;
	return MPI_Barrier(MPI_COMM_WORLD) == MPI_SUCCESS;
}

static bool combine(void *self, double *values, size_t n, tutti_op op)
{
	(void)self;
	return MPI_Allreduce(MPI_IN_PLACE, values, (int)n, MPI_DOUBLE,
			     op == TUTTI_MAX ? MPI_MAX : MPI_SUM, MPI_COMM_WORLD) == MPI_SUCCESS;
}

static void *alloc(void *self, size_t bytes)
{
	void *memory = NULL;

	(void)self;
	MPI_Alloc_mem((MPI_Aint)bytes, MPI_INFO_NULL, (void *)&memory);
	return memory;
}

static void release(void *self, void *memory)
{
	(void)self;
	MPI_Free_mem(memory);
}

static enum bench_outcome sweep_world(const struct bench_plan *plan)
{
	struct session session = {0};
	struct bench_library library = {
		.name = "mpi",
		.self = &session,
		.prepare = prepare,
		.run = run,
		.post = post,
		.message = message,
		.wait = wait_for_all,
		.barrier = barrier,
		.combine = combine,
		.alloc = alloc,
		.free = release,
	};
	enum bench_outcome outcome = BENCH_FAILED;

	MPI_Comm_rank(MPI_COMM_WORLD, &library.rank);
	MPI_Comm_size(MPI_COMM_WORLD, &library.size);
	session.counts = calloc((size_t)library.size, sizeof(int));
	session.offsets = calloc((size_t)library.size, sizeof(int));
	session.requests = (MPI_Request *)calloc(
		plan->in_flight * (plan->parts + BENCH_MESSAGES_MAX), sizeof(MPI_Request));
	if (!session.counts || !session.offsets || !session.requests)
		bench_fail("out of memory");
	else if (translate(&session, plan))
		outcome = bench_sweep(plan, &library);
	free((void *)session.requests);
	free(session.offsets);
	free(session.counts);
	return outcome;
}

int main(int argc, char **argv)
{
	struct bench_plan plan;
	struct parsed_options parsed = bench_plan_parse(&plan, argc, argv);

	if (!parsed.proceed)
		return parsed.exit_status;
	MPI_Init(NULL, NULL);

	enum bench_outcome outcome = sweep_world(&plan);
	if (outcome == BENCH_FAILED)
		MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
	MPI_Finalize();
	return outcome == BENCH_RIGHT ? EXIT_SUCCESS : EXIT_FAILURE;
}
