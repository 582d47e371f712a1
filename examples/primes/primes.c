/* Master and workers count the primes below a limit. The master gives each worker a table of small
 * primes, and then a range to sieve whenever it is free. A lost worker's range goes to another. */
#include "example.h"

#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

enum {
	RANGE = 1 << 20, /* numbers in one task */
};

static long limit = 1000000000, crashing_rank = -1;

static const struct flag flags[] = {
	{"--below", "count the primes below this", &limit, 0, 1000000000000, NULL},
	{"--crash", "a worker that kills itself in a task", &crashing_rank, -1, INT32_MAX, NULL},
	{0},
};

struct task {
	tutti_handle table; /* the worker's copy of the small primes */
	int64_t start, end;
};

/* The workers' side. */

static tutti_status count_primes(tutti_call *call, const void *in, size_t bytes, void *doomed)
{
	static bool composite[RANGE];
	const struct task *task = in;
	const int64_t *primes =
		bytes == sizeof(*task) ? tutti_call_buffer(call, task->table, NULL) : NULL;
	int64_t count = 0;

	if (!primes)
		return tutti_call_fail(call, TUTTI_INVALID, "this is no task with a table");
	if (*(bool *)doomed)
		raise(SIGKILL);

	memset(composite, 0, sizeof(composite));
	for (int64_t p; (p = *primes++);) {
		int64_t first = (task->start + p - 1) / p * p;

		for (int64_t n = first > p * p ? first : p * p; n < task->end; n += p)
			composite[n - task->start] = true;
	}
	for (int64_t n = task->start; n < task->end; n++)
		count += n >= 2 && !composite[n - task->start];
	return tutti_call_return(call, &count, sizeof(count));
}

static void work(tutti_group *world)
{
	bool doomed = tutti_rank(world) == crashing_rank;
	const tutti_function functions[] = {{"count_primes", count_primes, &doomed}};

	check(tutti_serve(world, 0, functions, 1));
}

/* The master's side. */

struct worker {
	int rank;
	bool lost;
	struct task task;
	tutti_future *call; /* or NULL while it is free */
	int64_t result;
};

struct job {
	tutti_group *world;
	tutti_master *master;
	struct worker *workers;
	int worker_count;
	struct task *orphans; /* the tasks of lost workers */
	int orphan_count;
	int64_t next_start, total;
};

/* The primes up to the root of the limit, and then a zero. */
static int64_t *small_primes(size_t *bytes)
{
	int64_t root = (int64_t)sqrt((double)limit) + 1;
	int64_t *primes = allocate((size_t)root + 1, sizeof(*primes));
	size_t count = 0;

	for (int64_t n = 2; n <= root; n++) {
		const int64_t *p = primes;

		while (*p && *p * *p <= n && n % *p)
			p++;
		if (!*p || *p * *p > n)
			primes[count++] = n;
	}
	*bytes = (count + 1) * sizeof(*primes);
	return primes;
}

/* A worker runs its commands in order, so nothing need wait for these. If one fails, so will the
 * worker's first task. */
static void hand_out_tables(struct job *job)
{
	size_t bytes;
	int64_t *primes = small_primes(&bytes);

	for (int i = 0; i < job->worker_count; i++) {
		struct worker *worker = &job->workers[i];
		tutti_handle *table = &worker->task.table;

		worker->rank = i + 1;
		tutti_release(tutti_master_create(job->master, worker->rank, bytes, table, NULL));
		tutti_release(tutti_master_write(job->master, *table, 0, primes, bytes, NULL));
	}
	free(primes);
}

static void assign(struct job *job, struct worker *worker)
{
	struct task *task = &worker->task;

	if (job->orphan_count) {
		task->start = job->orphans[--job->orphan_count].start;
	} else if (job->next_start < limit) {
		task->start = job->next_start;
		job->next_start += RANGE;
	} else {
		return;
	}
	task->end = task->start + RANGE < limit ? task->start + RANGE : limit;
	worker->call =
		tutti_master_call(job->master, worker->rank, "count_primes", task, sizeof(*task),
				  &worker->result, sizeof(worker->result), NULL, NULL);
}

static void collect(struct job *job, struct worker *worker)
{
	tutti_status status = tutti_await(worker->call);

	worker->call = NULL;
	if (status == TUTTI_PEER_LOST) {
		say("worker %d is lost, and its task goes to another", worker->rank);
		worker->lost = true;
		job->orphans[job->orphan_count++] = worker->task;
	} else {
		check(status);
		job->total += worker->result;
	}
}

/* Gives every free worker a task, and collects the first result. False if there is none to get. */
static bool take_turn(struct job *job, tutti_future **calls)
{
	size_t busy = 0;

	for (struct worker *w = job->workers; w < job->workers + job->worker_count; w++) {
		if (!w->call && !w->lost)
			assign(job, w);
		if (w->call)
			calls[busy++] = w->call;
	}
	if (!busy)
		return false;

	tutti_await(tutti_any(job->world, calls, busy)); /* its outcome is that of a call */
	for (struct worker *w = job->workers; w < job->workers + job->worker_count; w++)
		if (w->call && tutti_wait(w->call, 0) != TUTTI_PENDING)
			collect(job, w);
	return true;
}

static void lead(tutti_group *world)
{
	size_t count = (size_t)tutti_size(world) - 1;
	tutti_future **calls = allocate(count, sizeof(*calls));
	struct job job = {.world = world,
			  .workers = allocate(count, sizeof(*job.workers)),
			  .worker_count = (int)count,
			  .orphans = allocate(count, sizeof(*job.orphans))};

	check(tutti_master_open(world, &job.master));
	hand_out_tables(&job);
	while (take_turn(&job, calls))
		continue;
	if (job.orphan_count || job.next_start < limit)
		die("no worker is left");
	say("there are %lld primes below %ld", (long long)job.total, limit);

	tutti_status status = tutti_await(tutti_master_shutdown(job.master, NULL));
	if (status != TUTTI_PEER_LOST) /* the workers that are left have ended all the same */
		check(status);
	free(job.orphans);
	free(job.workers);
	free(calls);
}

int main(int argc, char **argv)
{
	tutti_group *world;

	parse_flags(argc, argv, flags);
	check(tutti_init(NULL, &world));
	if (tutti_size(world) < 2)
		die("a master needs workers: tutti run -n 3 %s", argv[0]);
	if (tutti_rank(world) == 0)
		lead(world);
	else
		work(world);
	return tutti_finalize(world);
}
