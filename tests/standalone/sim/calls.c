/* Makes the calls of a scenario, some with a timeout, an abort to come or a bad argument. */
#include "tests/standalone/sim/scenario.h"

#define TIMEOUT_LONGEST_MS 600

static struct job *job_new(struct team *team, int step, struct arguments arguments)
{
	struct job *job = sim_alloc(sizeof(*job));

	*job = (struct job){.rank = sim.current->rank,
			    .step = step,
			    .team = team,
			    .arguments = arguments,
			    .status = TUTTI_PENDING,
			    .posted_at = sim.now,
			    .abort_at = NEVER,
			    .deadline = NEVER};
	list_append(&own_rank()->pending, &job->link);
	ledger_disturb(sim.now);
	return job;
}

/* Every rank needs the group that a shrink makes, so that is left alone. */
static tutti_options draw_troubles(struct job *job)
{
	tutti_options options = {.size = sizeof(options), .algorithm = job->arguments.algorithm};
	bool spared = job->arguments.kind == TUTTI_KIND_GROUP_SHRINK;
	bool message = scenario.steps[job->step].kind == TUTTI_KIND_SEND;

	if (!spared && one_in(&sim.chance, scenario.abort_every))
		job->abort_at = sim.now + draw_scale(&sim.chance, 16 * scenario.conditions.latency);
	if (!spared && one_in(&sim.chance, scenario.timeout_every)) {
		options.timeout_ms = draw_scale(&sim.chance, TIMEOUT_LONGEST_MS);
		job->deadline = sim.now + options.timeout_ms * MILLISECOND;
	}
	job->bad = !spared && !message && one_in(&sim.chance, scenario.bad_every);
	if (job->bad)
		options.timeout_ms = -2;
	trace("step %d (%d): %s of %zu, root %d, %s, on group %x, timeout %ld%s", job->step,
	      job->serial, tutti_kind_name(job->arguments.kind), job->arguments.count,
	      job->arguments.root, options.algorithm ? options.algorithm : "any algorithm",
	      job->team->set, (long)options.timeout_ms, job->shared ? ", shared" : "");
	return options;
}

static struct job *called(struct job *job, tutti_future *future)
{
	job->future = future;
	job->returned_at = sim.now;
	observe(sim.current);
	return job;
}

static void make_odd(struct arguments *arguments, int size)
{
	switch (draw(&sim.chance, 5)) {
	case 0:
		arguments->count += 1 + draw(&sim.chance, 2) * arguments->count;
		break;
	case 1:
		arguments->type = TUTTI_I32;
		break;
	case 2:
		arguments->op = TUTTI_BXOR;
		break;
	case 3:
		arguments->root = (arguments->root + 1) % size;
		break;
	default:
		arguments->kind = TUTTI_KIND_BARRIER + draw(&sim.chance, TUTTI_KIND_ALLTOALL);
		arguments->algorithm = NULL;
	}
}

/* An argument that its kind does not take has one fixed value. */
static struct arguments arguments_of(const struct step *step, const struct team *team)
{
	struct arguments arguments = {step->kind,  TUTTI_U32,
				      TUTTI_SUM,   step->root % team->size,
				      step->count, step->algorithm};

	if (step->odd_rank == sim.current->rank)
		make_odd(&arguments, team->size);

	const struct flow *flow = &flows[arguments.kind];
	if (!flow->reduces)
		arguments.op = TUTTI_SUM;
	if (!flow->from_root && !flow->to_root)
		arguments.root = 0;
	if (arguments.kind == TUTTI_KIND_BARRIER) {
		arguments.count = 0;
		arguments.type = TUTTI_U32;
	}
	return arguments;
}

static tutti_future *post_collective(const struct job *job, const tutti_options *options)
{
	const struct arguments *a = &job->arguments;
	tutti_group *group = job->team->group;
	void *in = job->in.words, *out = job->out.words;

	switch (a->kind) {
	case TUTTI_KIND_ALLREDUCE:
		return tutti_allreduce(group, in, out, a->count, a->type, a->op, options);
	case TUTTI_KIND_REDUCE:
		return tutti_reduce(group, in, out, a->count, a->type, a->op, a->root, options);
	case TUTTI_KIND_BROADCAST:
		return tutti_broadcast(group, out, a->count, a->type, a->root, options);
	case TUTTI_KIND_ALLGATHER:
		return tutti_allgather(group, in, out, a->count, a->type, options);
	case TUTTI_KIND_GATHER:
		return tutti_gather(group, in, out, a->count, a->type, a->root, options);
	case TUTTI_KIND_SCATTER:
		return tutti_scatter(group, in, out, a->count, a->type, a->root, options);
	case TUTTI_KIND_REDUCE_SCATTER:
		return tutti_reduce_scatter(group, in, out, a->count, a->type, a->op, options);
	case TUTTI_KIND_ALLTOALL:
		return tutti_alltoall(group, in, out, a->count, a->type, options);
	default:
		return tutti_barrier(group, options);
	}
}

struct job *call_collective(struct team *team, int step)
{
	struct job *job = job_new(team, step, arguments_of(&scenario.steps[step], team));

	buffers_prepare(job);
	job->follows_mismatch = team->mismatched;

	tutti_options options = draw_troubles(job);
	ledger.records[step].jobs[job->rank] = job;
	return called(job, post_collective(job, &options));
}

static int rank_in(const struct team *team, int rank)
{
	return tutti_group_translate(own_rank()->teams[0].group, rank, team->group);
}

struct job *call_send(struct team *team, int index, int serial)
{
	const struct step *step = &scenario.steps[index];
	size_t count = step->count - draw(&sim.chance, 2) * draw(&sim.chance, step->count);
	struct job *job =
		job_new(team, index, (struct arguments){.kind = TUTTI_KIND_SEND, .count = count});

	job->serial = serial;
	buffers_prepare(job);

	tutti_options options = draw_troubles(job);
	ledger.records[index].sends[serial] = job;
	return called(job, tutti_send(team->group, job->in.words, count, TUTTI_U32,
				      rank_in(team, step->to), (uint64_t)index, &options));
}

struct job *call_recv(struct team *team, int index)
{
	const struct step *step = &scenario.steps[index];
	struct job *job = job_new(
		team, index, (struct arguments){.kind = TUTTI_KIND_RECV, .count = step->count});
	int from = step->from_any ? TUTTI_ANY_SOURCE : rank_in(team, step->from);

	job->serial = ledger.records[index].recvs_posted++;
	buffers_prepare(job);

	tutti_options options = draw_troubles(job);
	return called(job, tutti_recv(team->group, job->out.words, step->count, TUTTI_U32, from,
				      (uint64_t)index, &options));
}

struct job *call_agreement(struct team *team, int step)
{
	tutti_kind kind = scenario.steps[step].kind;
	struct job *job = job_new(team, step, (struct arguments){.kind = kind});
	tutti_options options = draw_troubles(job);

	job->vote = job->flag = !one_in(&sim.chance, (uint64_t)team->size + 1);
	ledger.records[step].jobs[job->rank] = job;
	return called(job, kind == TUTTI_KIND_AGREE
				   ? tutti_agree(team->group, &job->flag, &options)
				   : tutti_group_shrink(team->group, &job->made, &options));
}
