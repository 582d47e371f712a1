/* Chooses a rail for each stripe of frames, and watches the rails that are being read and written.
 * The others are watched only for errors, and their data waits in the kernel. */
#include "net/transport/tcp/rails.h"

#include <errno.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>

_Static_assert(RAILS_MAX <= 1 << FRAME_RAIL_BITS, "a header can name every rail");

static struct rail *usable_rail(const struct rails *rails, unsigned number)
{
	return rails->usable >> number & 1 ? rails->all[number] : NULL;
}

static void rewatch(struct rail *rail)
{
	const struct rails *rails = rail->rails;
	unsigned events = (rail == rails->in ? POLLIN : 0) |
			  (rail == rails->out && rails->wants_room ? POLLOUT : 0);

	if (rail->watch.slot)
		watch_change(rails->net->loop, &rail->watch, events ? events : POLLERR);
}

/* A peer that closes its link ends all rails at once, and its last frames may be on another rail.
 * So the end of this rail is reported only when it is read, unless keepalive has timed out. */
static void end_out_of_turn(struct rail *rail)
{
	struct rails *rails = rail->rails;
	int code = socket_error(rail->watch.fd);

	watch_stop(rails->net->loop, &rail->watch);
	if (socket_means_silence(code) && usable_rail(rails, rail->number) && rails->link->peer)
		peer_broken(rails->link->peer, LOSS_SILENT);
}

static void on_ready(struct watch *watch, unsigned events)
{
	struct rail *rail = OWNER(watch, struct rail, watch);

	if (rail != rail->rails->in && events & (POLLERR | POLLHUP | POLLRDHUP))
		end_out_of_turn(rail);
	rail->rails->ready(rail->rails, events);
}

int rails_add(struct rails *rails, unsigned number, int fd, bool dialled)
{
	if (number >= RAILS_MAX || rails->all[number])
		return EINVAL;

	struct rail *rail = memory_alloc(sizeof(*rail));
	if (!rail)
		return ENOMEM;
	memset(rail, 0, offsetof(struct rail, buffer));
	rail->rails = rails;
	rail->number = number;

	int code = watch_start(rails->net->loop, &rail->watch, fd, number ? POLLERR : POLLIN,
			       on_ready);
	if (code) {
		memory_free(rail);
		return code;
	}
	socket_keep_alive(fd, rails->net->settings.host_timeout_ms);
	rails->all[number] = rail;
	if (number == 0)
		rails->in = rails->out = rail;
	if (dialled) {
		rails->usable |= 1U << number;
		rails->unnamed |= 1U << number;
	}
	return 0;
}

void rails_close(struct rails *rails)
{
	for (unsigned number = 0; number < RAILS_MAX; number++) {
		struct rail *rail = rails->all[number];

		if (!rail)
			continue;
		watch_stop(rails->net->loop, &rail->watch);
		socket_close(rail->watch.fd);
		memory_free(rail);
	}
}

/* The bytes that the peer's host has not acknowledged, or `unknown` if the kernel does not report
 * them, as under gVisor. */
static size_t backlog_of(const struct rail *rail, size_t unknown)
{
	int bytes;

	return ioctl(rail->watch.fd, SIOCOUTQ, &bytes) == 0 ? (size_t)bytes : unknown;
}

/* Picks the rail with the smallest backlog, round robin in a tie. `out` is about to get `bytes`. */
static unsigned least_loaded(const struct rails *rails, size_t bytes)
{
	unsigned best = rails->out->number;
	size_t least = SIZE_MAX;

	for (unsigned i = 1; i <= RAILS_MAX && least; i++) {
		const struct rail *rail = usable_rail(rails, (rails->out->number + i) % RAILS_MAX);
		size_t load =
			rail ? backlog_of(rail, 0) + (rail == rails->out ? bytes : 0) : SIZE_MAX;

		if (load < least) {
			least = load;
			best = rail->number;
		}
	}
	return best;
}

unsigned rails_begin_frame(struct rails *rails, size_t bytes)
{
	rails->out = rails->all[rails->next_out];
	rails->stripe += bytes;
	if (rails->unnamed) {
		rails->next_out = (unsigned)__builtin_ctz(rails->unnamed);
		rails->unnamed &= rails->unnamed - 1;
	} else if (rails->stripe >= RAIL_STRIPE_BYTES) {
		rails->next_out = least_loaded(rails, bytes);
		rails->stripe = 0;
	}
	return rails->next_out;
}

bool rails_follow(struct rails *rails, unsigned number)
{
	struct rail *last = rails->in;

	if (!rails->all[number])
		return false;
	rails->usable |= 1U << number;
	rails->in = rails->all[number];
	rewatch(last);
	rewatch(rails->in);
	return true;
}

void rails_want_room(struct rails *rails, bool wanted)
{
	if (rails->wants_room == wanted)
		return;
	rails->wants_room = wanted;
	rewatch(rails->out);
}

void rails_stop_reading(struct rails *rails)
{
	for (unsigned number = 0; number < RAILS_MAX; number++)
		if (rails->all[number])
			shutdown(rails->all[number]->watch.fd, SHUT_RD);
}

void rails_stop_watching(struct rails *rails)
{
	for (unsigned number = 0; number < RAILS_MAX; number++)
		if (rails->all[number])
			watch_stop(rails->net->loop, &rails->all[number]->watch);
}

bool rail_has_delivered(const struct rail *rail, size_t unsent, uint64_t position)
{
	return position + unsent + backlog_of(rail, rail->accepted) <= rail->accepted;
}

bool rails_are_drained(const struct rails *rails)
{
	for (unsigned number = 0; number < RAILS_MAX; number++)
		if (usable_rail(rails, number) && backlog_of(rails->all[number], 1))
			return false;
	return true;
}

bool rails_are_silent(const struct rails *rails)
{
	for (unsigned number = 0; number < RAILS_MAX; number++)
		if (usable_rail(rails, number) &&
		    socket_is_silent(rails->all[number]->watch.fd,
				     rails->net->settings.host_timeout_ms))
			return true;
	return false;
}
