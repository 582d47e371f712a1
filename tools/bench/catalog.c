/* The operations, types and reductions that the benchmark knows. The names are repeated here
 * because the MPI benchmark shares this file and does not link Tutti. */
#include "tools/bench/bench.h"

#define REDUCE_SCATTERS (BENCH_REDUCES | BENCH_SCATTERS)
#define GATHERS_TO_ROOT (BENCH_GATHERS | BENCH_TO_ROOT)
#define SCATTERS_FROM_ROOT (BENCH_SCATTERS | BENCH_FROM_ROOT)
#define EXCHANGES (BENCH_SCATTERS | BENCH_GATHERS)

const struct bench_operation bench_operations[BENCH_OPERATIONS] = {
	[BENCH_ALLREDUCE] = {"allreduce", TUTTI_KIND_ALLREDUCE, BENCH_REDUCES},
	[BENCH_REDUCE] = {"reduce", TUTTI_KIND_REDUCE, BENCH_REDUCES | BENCH_TO_ROOT},
	[BENCH_BROADCAST] = {"broadcast", TUTTI_KIND_BROADCAST, BENCH_FROM_ROOT},
	[BENCH_ALLGATHER] = {"allgather", TUTTI_KIND_ALLGATHER, BENCH_GATHERS},
	[BENCH_GATHER] = {"gather", TUTTI_KIND_GATHER, GATHERS_TO_ROOT},
	[BENCH_SCATTER] = {"scatter", TUTTI_KIND_SCATTER, SCATTERS_FROM_ROOT},
	[BENCH_REDUCE_SCATTER] = {"reduce_scatter", TUTTI_KIND_REDUCE_SCATTER, REDUCE_SCATTERS},
	[BENCH_ALLTOALL] = {"alltoall", TUTTI_KIND_ALLTOALL, EXCHANGES},
	[BENCH_BARRIER] = {"barrier", TUTTI_KIND_BARRIER, 0},
	[BENCH_PING_PONG] = {"ping_pong", TUTTI_KIND_SEND, BENCH_FROM_ROOT | BENCH_BLOCKING},
	[BENCH_ALLGATHERV] = {"allgatherv", TUTTI_KIND_ALLGATHER, BENCH_GATHERS | BENCH_UNEVEN},
	[BENCH_GATHERV] = {"gatherv", TUTTI_KIND_GATHER, GATHERS_TO_ROOT | BENCH_UNEVEN},
	[BENCH_SCATTERV] = {"scatterv", TUTTI_KIND_SCATTER, SCATTERS_FROM_ROOT | BENCH_UNEVEN},
	[BENCH_REDUCE_SCATTERV] = {"reduce_scatterv", TUTTI_KIND_REDUCE_SCATTER,
				   REDUCE_SCATTERS | BENCH_UNEVEN},
	[BENCH_ALLTOALLV] = {"alltoallv", TUTTI_KIND_ALLTOALL, EXCHANGES | BENCH_UNEVEN},
	[BENCH_ALLREDUCE_COALESCED] = {"allreduce_coalesced", TUTTI_KIND_ALLREDUCE,
				       BENCH_REDUCES | BENCH_COALESCED},
	[BENCH_ALLGATHER_COALESCED] = {"allgather_coalesced", TUTTI_KIND_ALLGATHER,
				       BENCH_GATHERS | BENCH_COALESCED},
	[BENCH_REDUCE_SCATTER_COALESCED] = {"reduce_scatter_coalesced", TUTTI_KIND_REDUCE_SCATTER,
					    REDUCE_SCATTERS | BENCH_COALESCED},
	[BENCH_STREAM] = {"stream", TUTTI_KIND_SEND, BENCH_APPLICATION | BENCH_FROM_ROOT},
	[BENCH_HALO] = {"halo", TUTTI_KIND_SEND, BENCH_APPLICATION | BENCH_NEIGHBOURS},
	[BENCH_CG] = {"cg", TUTTI_KIND_SEND, BENCH_APPLICATION | BENCH_NEIGHBOURS | BENCH_BLOCKING},
};

const size_t bench_type_bytes[BENCH_TYPES] = {
	[TUTTI_F16] = 2, [TUTTI_BF16] = 2, [TUTTI_F32] = 4,  [TUTTI_F64] = 8, [TUTTI_I8] = 1,
	[TUTTI_U8] = 1,  [TUTTI_I16] = 2,  [TUTTI_U16] = 2,  [TUTTI_I32] = 4, [TUTTI_U32] = 4,
	[TUTTI_I64] = 8, [TUTTI_U64] = 8,  [TUTTI_BOOL] = 1,
};

const char *const bench_type_names[BENCH_TYPES + 1] = {
	[TUTTI_F16] = "f16",   [TUTTI_BF16] = "bf16", [TUTTI_F32] = "f32", [TUTTI_F64] = "f64",
	[TUTTI_I8] = "i8",     [TUTTI_U8] = "u8",     [TUTTI_I16] = "i16", [TUTTI_U16] = "u16",
	[TUTTI_I32] = "i32",   [TUTTI_U32] = "u32",   [TUTTI_I64] = "i64", [TUTTI_U64] = "u64",
	[TUTTI_BOOL] = "bool",
};

const char *const bench_reductions[BENCH_REDUCTIONS + 1] = {
	[TUTTI_SUM] = "sum", [TUTTI_PRODUCT] = "product", [TUTTI_MIN] = "min",
	[TUTTI_MAX] = "max", [TUTTI_AVG] = "avg",         [TUTTI_BAND] = "band",
	[TUTTI_BOR] = "bor", [TUTTI_BXOR] = "bxor",
};

const char *const bench_measures[BENCH_MEASURES + 1] = {
	[BENCH_TIME] = "time",
	[BENCH_OVERLAP] = "overlap",
	[BENCH_IDLE] = "idle",
	"memory",
	"start",
};

double bench_bus_factor(enum bench_id id, int ranks)
{
	const struct bench_operation *operation = &bench_operations[id];
	double others = (double)(ranks - 1) / ranks;

	if (operation->kind == TUTTI_KIND_ALLREDUCE)
		return 2 * others;
	return operation->traits & EXCHANGES ? others : 1;
}
