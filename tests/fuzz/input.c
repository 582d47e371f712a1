/* libFuzzer's entry, and the means to play moves with. */
#include "tests/fuzz/input.h"

#include "runtime/base/memory.h"
#include "runtime/base/span.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
	ZEROS_MAX = 1 << 20,
	PASSES_MAX = 100000, /* a loop that is still busy then would spin for ever */
	DESCRIPTORS_SEEN = 128,
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
const char *__asan_default_options(void);
void *__wrap_pool_take(struct pool *pool, size_t bytes);
void __wrap_pool_return(struct pool *pool, void *block, size_t bytes);

/* A peer may ask for a result of any size, and the library has to survive the refusal. */
const char *__asan_default_options(void)
{
	return "allocator_may_return_null=1:max_allocation_size_mb=32:quarantine_size_mb=32";
}

/* A pool rounds sizes up, which would hide a small overrun. */
void *__wrap_pool_take(struct pool *pool, size_t bytes)
{
	(void)pool;
	return memory_alloc(bytes);
}

void __wrap_pool_return(struct pool *pool, void *block, size_t bytes)
{
	(void)pool, (void)bytes;
	memory_free(block);
}

bool next_move(struct input *input)
{
	struct move *move = &input->move;

	if (input->left < sizeof(*move))
		return false;
	memcpy(move, input->rest, sizeof(*move));
	move->action %= ACTIONS;
	move->size = (uint16_t)MIN(move->size, input->left - sizeof(*move));
	input->bytes = input->rest + sizeof(*move);
	input->rest = input->bytes + move->size;
	input->left -= sizeof(*move) + move->size;
	return true;
}

void settle(struct loop *loop)
{
	for (int pass = 0; loop_poll(loop) || loop_poll_events(loop); pass++)
		CHECK_THAT(pass < PASSES_MAX, "the loop does not come to rest");
}

void fire_next_timer(struct loop *loop)
{
	struct timer *timer = loop->timers.first;

	if (!timer)
		return;
	timer_stop(loop, timer);
	timer->fire(timer);
}

void socket_pair(int ends[2])
{
	CHECK_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
}

void discard_input(int fd)
{
	static char bytes[1 << 16];

	while (recv(fd, bytes, sizeof(bytes), 0) > 0)
		;
}

void hang_up(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

static bool send_all(int fd, const uint8_t *bytes, size_t size, struct loop *loop)
{
	for (ssize_t sent; size; bytes += sent, size -= (size_t)sent) {
		sent = send(fd, bytes, size, MSG_NOSIGNAL);
		if (sent <= 0)
			return false;
		settle(loop);
	}
	return true;
}

void say(int fd, const struct input *input, struct loop *loop)
{
	static const uint8_t zeros[ZEROS_MAX];

	if (send_all(fd, input->bytes, input->move.size, loop))
		send_all(fd, zeros, input->move.number % ZEROS_MAX, loop);
}

static int count_descriptors(void)
{
	struct pollfd all[DESCRIPTORS_SEEN];

	for (int fd = 0; fd < DESCRIPTORS_SEEN; fd++)
		all[fd] = (struct pollfd){.fd = fd};
	poll(all, DESCRIPTORS_SEEN, 0);

	int count = 0;
	for (int fd = 0; fd < DESCRIPTORS_SEEN; fd++)
		count += !(all[fd].revents & POLLNVAL);
	return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	int before = count_descriptors();

	play(&(struct input){.rest = data, .left = size});
	CHECK_EQ(count_descriptors(), before);
	return 0;
}
