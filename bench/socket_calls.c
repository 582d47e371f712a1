/* Which calls should move a TCP link's bytes? Two spinning processes exchange a message over each
 * of some loopback connections, in every way by turns, and the median microseconds of a round are
 * printed. It does not use Tutti. */
#include <arpa/inet.h>
#include <errno.h>
#include <liburing.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
	LINKS_MAX = 16,
	BYTES_MAX = 256 * 1024,
	BUFFERS = 64, /* that the kernel picks from, for multishot receives */
	BUFFER_BYTES = 64 * 1024,
	TURNS = 15,
	ROUNDS = 20,  /* in a turn */
	SENT = 1 << 8 /* beside the link's number, in a request's data */
};

enum way {
	EPOLL,     /* plain calls, with epoll to tell which of several links has bytes */
	RING,      /* the ring's send and recv on registered files, all in one submission */
	MULTISHOT, /* and receives that stay armed */
	ZERO_COPY, /* or sends that pin their memory */
	WAYS
};

/* One process's end of the connections of one way. */
struct end {
	enum way way;
	int links, fds[LINKS_MAX], epoll;
	size_t sent[LINKS_MAX], got[LINKS_MAX]; /* since the start; the peer may be a round ahead */
	bool sending[LINKS_MAX], receiving[LINKS_MAX];
	struct io_uring ring;
	struct io_uring_buf_ring *spare;
};

static char out[BYTES_MAX], in[BYTES_MAX], buffers[BUFFERS][BUFFER_BYTES];

static void check(bool holds, const char *what)
{
	if (holds)
		return;
	fprintf(stderr, "socket_calls: %s failed: %s\n", what, strerror(errno));
	exit(EXIT_FAILURE);
}

static int ring_check(int result, const char *what)
{
	errno = -result;
	check(result >= 0, what);
	return result;
}

static void connect_pair(int *a, int *b)
{
	struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
	socklen_t size = sizeof(address);
	int door = socket(AF_INET, SOCK_STREAM, 0);

	*a = socket(AF_INET, SOCK_STREAM, 0);
	check(!bind(door, (void *)&address, size) && !listen(door, 1) &&
		      !getsockname(door, (void *)&address, &size) &&
		      !connect(*a, (void *)&address, size) && (*b = accept(door, NULL, NULL)) >= 0,
	      "connecting");
	setsockopt(*a, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
	setsockopt(*b, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
	close(door);
}

static void offer_buffer(struct end *end, unsigned id)
{
	io_uring_buf_ring_add(end->spare, buffers[id], BUFFER_BYTES, id, BUFFERS - 1, 0);
	io_uring_buf_ring_advance(end->spare, 1);
}

static void prepare(struct end *end)
{
	end->epoll = epoll_create1(0);
	for (int i = 0; end->way == EPOLL && i < end->links; i++)
		epoll_ctl(end->epoll, EPOLL_CTL_ADD, end->fds[i],
			  &(struct epoll_event){EPOLLIN, {.fd = i}});
	ring_check(io_uring_queue_init(128, &end->ring,
				       IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN),
		   "io_uring");
	ring_check(io_uring_register_files(&end->ring, end->fds, end->links), "registering files");
	check((end->spare = aligned_alloc(65536, 65536)), "allocating");
	memset(end->spare, 0, 65536);

	struct io_uring_buf_reg group = {.ring_addr = (uintptr_t)end->spare,
					 .ring_entries = BUFFERS};
	ring_check(io_uring_register_buf_ring(&end->ring, &group, 0), "registering buffers");
	for (unsigned id = 0; id < BUFFERS; id++)
		offer_buffer(end, id);
}

static size_t moved(ssize_t result)
{
	check(result > 0 || (result < 0 && errno == EAGAIN), "a transfer");
	return result > 0 ? (size_t)result : 0;
}

static void pass_plainly(struct end *end, size_t goal)
{
	struct epoll_event ready[LINKS_MAX] = {{0}};

	for (int i = 0; i < end->links; i++)
		if (end->sent[i] < goal)
			end->sent[i] +=
				moved(send(end->fds[i], out, goal - end->sent[i], MSG_DONTWAIT));

	int count = end->links == 1 ? 1 : epoll_wait(end->epoll, ready, LINKS_MAX, 0);
	while (count-- > 0) {
		int i = ready[count].data.fd;

		if (end->got[i] < goal)
			end->got[i] +=
				moved(recv(end->fds[i], in, goal - end->got[i], MSG_DONTWAIT));
	}
}

static void post_send(struct end *end, int link, size_t bytes)
{
	struct io_uring_sqe *request = io_uring_get_sqe(&end->ring);

	if (end->way == ZERO_COPY)
		io_uring_prep_send_zc(request, link, out, bytes, 0, 0);
	else
		io_uring_prep_send(request, link, out, bytes, 0);
	request->flags |= IOSQE_FIXED_FILE;
	request->user_data = SENT | link;
	end->sending[link] = true;
}

static void post_receive(struct end *end, int link, size_t bytes)
{
	struct io_uring_sqe *request = io_uring_get_sqe(&end->ring);

	if (end->way == MULTISHOT) {
		io_uring_prep_recv_multishot(request, link, NULL, 0, 0);
		request->flags |= IOSQE_BUFFER_SELECT;
		request->buf_group = 0;
	} else {
		io_uring_prep_recv(request, link, in, bytes, 0);
	}
	request->flags |= IOSQE_FIXED_FILE;
	request->user_data = link;
	end->receiving[link] = true;
}

static void complete(struct end *end, const struct io_uring_cqe *done)
{
	size_t link = done->user_data % SENT;
	size_t bytes = done->res == -ENOBUFS ? 0 : ring_check(done->res, "a request");

	if (done->flags & IORING_CQE_F_NOTIF)
		return;
	if (done->user_data & SENT) {
		end->sent[link] += bytes;
		end->sending[link] = false;
		return;
	}
	end->got[link] += bytes;
	end->receiving[link] = done->flags & IORING_CQE_F_MORE;
	if (done->flags & IORING_CQE_F_BUFFER) { /* the other ways put the bytes in their place */
		memcpy(in, buffers[done->flags >> IORING_CQE_BUFFER_SHIFT], bytes);
		offer_buffer(end, done->flags >> IORING_CQE_BUFFER_SHIFT);
	}
}

static void pass_by_ring(struct end *end, size_t goal)
{
	struct io_uring_cqe *done;

	for (int i = 0; i < end->links; i++)
		if (end->sent[i] < goal && !end->sending[i])
			post_send(end, i, goal - end->sent[i]);
	for (int i = 0; i < end->links; i++)
		if (end->got[i] < goal && !end->receiving[i])
			post_receive(end, i, goal - end->got[i]);
	ring_check(io_uring_submit_and_get_events(&end->ring), "submitting");
	while (io_uring_cq_ready(&end->ring) && io_uring_peek_cqe(&end->ring, &done) == 0) {
		complete(end, done);
		io_uring_cqe_seen(&end->ring, done);
	}
}

static double exchange(struct end *end, size_t goal)
{
	struct timespec start, stop;

	clock_gettime(CLOCK_MONOTONIC, &start);
	for (int i = 0; i < end->links; i++)
		while (end->sent[i] < goal || end->got[i] < goal)
			(end->way == EPOLL ? pass_plainly : pass_by_ring)(end, goal);
	clock_gettime(CLOCK_MONOTONIC, &stop);
	return (double)(stop.tv_sec - start.tv_sec) * 1e6 +
	       (double)(stop.tv_nsec - start.tv_nsec) / 1e3;
}

static int ascending(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

/* The life of one of the two processes. */
static _Noreturn void measure(int side, struct end *ends, size_t bytes)
{
	static double times[WAYS][TURNS * ROUNDS];
	cpu_set_t core;

	CPU_ZERO(&core);
	CPU_SET(side, &core);
	check(!sched_setaffinity(0, sizeof(core), &core), "binding to a core");
	memset(out, 1, sizeof(out));
	for (int way = 0; way < WAYS; way++)
		prepare(&ends[way]);
	for (int first = 0; first < TURNS * ROUNDS; first += ROUNDS)
		for (int way = 0; way < WAYS; way++)
			for (int round = first; round < first + ROUNDS; round++)
				times[way][round] = exchange(&ends[way], (round + 1) * bytes);
	if (side == 0) {
		printf("%5d %9zu", ends->links, bytes);
		for (int way = 0; way < WAYS; way++) {
			qsort(times[way], (size_t)TURNS * ROUNDS, sizeof(double), ascending);
			printf(" %9.1f", times[way][TURNS * ROUNDS / 2]);
		}
		putchar('\n');
	}
	exit(EXIT_SUCCESS);
}

static void compare(int links, size_t bytes)
{
	struct end ends[2][WAYS];
	int status;

	for (int way = 0; way < WAYS; way++) {
		ends[0][way] = ends[1][way] = (struct end){.way = way, .links = links};
		for (int i = 0; i < links; i++)
			connect_pair(&ends[0][way].fds[i], &ends[1][way].fds[i]);
	}
	fflush(stdout);
	for (int side = 0; side < 2; side++) {
		pid_t child = fork();

		check(child >= 0, "fork");
		if (child == 0) {
			alarm(60); /* in case the other fails */
			measure(side, ends[side], bytes);
		}
	}
	while (wait(&status) > 0)
		if (status)
			exit(EXIT_FAILURE);
	for (int i = 0; i < 2 * WAYS * links; i++)
		close(ends[i % 2][i / 2 % WAYS].fds[i / 2 / WAYS]);
}

int main(void)
{
	static const size_t sizes[] = {64, 16384, BYTES_MAX};

	puts("links     bytes     plain      ring multishot zero-copy");
	for (int links = 1; links <= LINKS_MAX; links *= LINKS_MAX)
		for (size_t i = 0; i < sizeof(sizes) / sizeof(*sizes); i++)
			compare(links, sizes[i]);
	return 0;
}
