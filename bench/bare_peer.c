/* The limit: a float32 sum between two ranks, written by hand, with no matching, no checks and no
 * sleep. It has the options and the measuring code of `tutti bench`, and `tutti run` starts it.
 * TUTTI_TRANSPORT=tcp keeps it to its socket; otherwise that only sets up shared memory. */
#include "tools/bench/bench.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
	SLOT_BYTES = 64 * 1024,
	SPLIT_BYTES = 4 * 1024, /* from here on, each rank sums only a half */
	TCP_CHUNK_BYTES = 256 * 1024,
	SPINS_BEFORE_YIELD = 1 << 16,
	DIAL_ATTEMPTS = 30000, /* a millisecond apart */
};

/* The flag shares a cache line with the first bytes. */
struct slot {
	_Alignas(128) _Atomic uint64_t number;
	float data[SLOT_BYTES / sizeof(float)];
};

/* The ranks go in step, so each needs two slots: its peer has read one by the time it answers the
 * other. */
static struct {
	int rank, socket;
	struct slot (*slots)[2]; /* by rank; NULL over TCP */
	uint64_t swaps;
	float chunk[TCP_CHUNK_BYTES / sizeof(float)];
} self;

static void check(bool holds, const char *what)
{
	if (holds)
		return;
	bench_fail("cannot %s: %s", what, strerror(errno));
	exit(EXIT_FAILURE);
}

static size_t least(size_t a, size_t b)
{
	return a < b ? a : b;
}

static void add(float *restrict out, const float *a, const float *b, size_t count)
{
	for (size_t i = 0; i < count; i++)
		out[i] = a[i] + b[i];
}

static float *next_slot(void)
{
	return self.slots[self.rank][(self.swaps + 1) % 2].data;
}

/* Publishes the next slot, and returns the peer's. The release pairs with the peer's acquire. */
static const float *swap_slots(void)
{
	uint64_t number = ++self.swaps;
	struct slot *theirs = &self.slots[!self.rank][number % 2];

	atomic_store_explicit(&self.slots[self.rank][number % 2].number, number,
			      memory_order_release);
	for (unsigned spins = 0;
	     atomic_load_explicit(&theirs->number, memory_order_acquire) != number; spins++)
		if (spins > SPINS_BEFORE_YIELD)
			sched_yield();
	return theirs->data;
}

/* Returns the peer's bytes, which last until the next call. */
static const void *exchange(const void *own, size_t bytes)
{
	if (self.slots) {
		memcpy(next_slot(), own, bytes);
		return swap_slots();
	}
	for (size_t sent = 0, got = 0; sent < bytes || got < bytes;) {
		ssize_t moved = 0;

		if (sent < bytes && (moved = send(self.socket, (const char *)own + sent,
						  bytes - sent, MSG_DONTWAIT)) > 0)
			sent += (size_t)moved;
		if (got < bytes && (moved = recv(self.socket, (char *)self.chunk + got, bytes - got,
						 MSG_DONTWAIT)) > 0)
			got += (size_t)moved;
		check(moved > 0 || (moved < 0 && errno == EAGAIN), "reach the other rank");
	}
	return self.chunk;
}

/* Each rank sums one half of the chunk, and passes the sum on. */
static void sum_in_halves(float *out, const float *in, size_t count)
{
	size_t starts[] = {0, count / 2}, counts[] = {count / 2, count - count / 2};
	size_t own = starts[self.rank], other = starts[!self.rank];
	const float *theirs = exchange(in + other, counts[!self.rank] * sizeof(float));

	add(out + own, in + own, theirs, counts[self.rank]);
	theirs = exchange(out + own, counts[self.rank] * sizeof(float));
	memcpy(out + other, theirs, counts[!self.rank] * sizeof(float));
}

static bool run(void *unused, const struct bench_case *c, const tutti_part *part)
{
	size_t most = (self.slots ? 2 * SLOT_BYTES : TCP_CHUNK_BYTES) / sizeof(float);
	const float *in = part->in;
	float *out = part->out;

	(void)unused;
	for (size_t at = 0, count; (count = least(most, c->count - at)); at += count)
		if (self.slots && count * sizeof(float) >= SPLIT_BYTES)
			sum_in_halves(out + at, in + at, count);
		else
			add(out + at, in + at, exchange(in + at, count * sizeof(float)), count);
	return true;
}

static bool prepare(void *unused, const struct bench_case *c)
{
	const struct bench_plan *plan = c->plan;

	(void)unused;
	return (c->id == BENCH_ALLREDUCE && plan->type == TUTTI_F32 && plan->op == TUTTI_SUM &&
		plan->measure == BENCH_TIME && plan->in_flight == 1 && !plan->in_place &&
		!plan->library_memory) ||
	       bench_fail("the bare peer only times a plain allreduce of f32");
}

static bool combine(void *unused, double *values, size_t n, tutti_op op)
{
	const char *bytes = exchange(values, n * sizeof(*values));

	(void)unused;
	for (size_t i = 0; i < n; i++) {
		double theirs;

		memcpy(&theirs, bytes + i * sizeof(theirs), sizeof(theirs));
		values[i] = op == TUTTI_SUM ? values[i] + theirs
					    : (values[i] > theirs ? values[i] : theirs);
	}
	return true;
}

static bool barrier(void *unused)
{
	return combine(unused, &(double){0}, 1, TUTTI_SUM);
}

static int new_socket(void)
{
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	check(fd >= 0 && !setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) &&
		      !setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)),
	      "make a socket");
	return fd;
}

static void connect_ranks(int port)
{
	struct sockaddr_in address = {
		AF_INET, htons((uint16_t)port), {htonl(INADDR_LOOPBACK)}, {0}};
	const struct sockaddr *any = (const struct sockaddr *)&address;

	self.socket = new_socket();
	if (self.rank == 0) {
		check(!bind(self.socket, any, sizeof(address)) && !listen(self.socket, 1),
		      "listen");
		self.socket = accept(self.socket, NULL, NULL);
		check(self.socket >= 0, "accept");
		return;
	}
	for (int attempt = 1; connect(self.socket, any, sizeof(address)); attempt++) {
		check(attempt < DIAL_ATTEMPTS, "reach rank 0");
		close(self.socket);
		usleep(1000);
		self.socket = new_socket();
	}
}

static void share_slots(void)
{
	size_t bytes = 2 * sizeof(*self.slots);
	int fd = self.rank == 0 ? memfd_create("bench", 0) : -1;
	double place[2] = {self.rank == 0 ? getpid() : -1, fd};

	check(self.rank || !ftruncate(fd, (off_t)bytes), "make shared memory");
	combine(NULL, place, 2, TUTTI_MAX);
	if (self.rank)
		fd = bench_open_theirs((int)place[0], (int)place[1]);
	self.slots = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	check(self.slots != MAP_FAILED, "map shared memory");
}

static int number_in(const char *name)
{
	const char *text = getenv(name);

	return text ? (int)strtol(text, NULL, 10) : 0;
}

int main(int argc, char **argv)
{
	struct bench_plan plan;
	struct parsed_options parsed = bench_plan_parse(&plan, argc, argv);
	const char *transport = getenv("TUTTI_TRANSPORT");

	if (!parsed.proceed)
		return parsed.exit_status;
	if (number_in("WORLD_SIZE") != 2)
		return !bench_fail("start the bare peer with 'tutti run -n 2'");
	self.rank = number_in("RANK") != 0;
	connect_ranks(number_in("MASTER_PORT"));
	if (!transport || strcmp(transport, "tcp") != 0)
		share_slots();

	const struct bench_library library = {.name = "bare",
					      .rank = self.rank,
					      .size = 2,
					      .prepare = prepare,
					      .run = run,
					      .barrier = barrier,
					      .combine = combine};
	return bench_sweep(&plan, &library) == BENCH_RIGHT ? EXIT_SUCCESS : EXIT_FAILURE;
}
