/* Chooses a rail for each stripe of frames, and watches the rails that are being read and written.
 * The others are watched only for errors, and their data waits in the kernel. */
#include "net/transport/tcp/rails.h"

#include <errno.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>

static void rewatch(struct rail *rail)
{
	const struct rails *rails = rail->rails;
	unsigned events = (rail == rails->in ? POLLIN : 0) |
			  (rail == rails->out && rails->wants_room ? POLLOUT : 0);

	if (rail->watch.slot)
		watch_change(rails->net->loop, &rail->watch, events ? events : POLLERR);
}

/* A peer that closes its link ends all rails at once, and its last frames may be on another rail.
 * So an orderly end of this rail is reported only when it is read. */
static void end_out_of_turn(struct rail *rail)
{
	struct rails *rails = rail->rails;
	int code = socket_error(rail->stream.fd);

	watch_stop(rails->net->loop, &rail->watch);
	if (code && rails_usable(rails, rail->number))
		rails->failed(rail, code);
}

static void on_ready(struct watch *watch, unsigned events)
{
	struct rail *rail = OWNER(watch, struct rail, watch);

	if (rail != rail->rails->in && events & (POLLERR | POLLHUP | POLLRDHUP))
		end_out_of_turn(rail);
	rail->rails->ready(rail->rails, events);
}

static void close_rail(struct rails *rails, unsigned number)
{
	struct rail *rail = rails->all[number];

	if (!rail)
		return;
	watch_stop(rails->net->loop, &rail->watch);
	tls_stop(&rail->stream);
	socket_close(rail->stream.fd);
	memory_free(rail);
	rails->all[number] = NULL;
}

/* A rail that is not usable yet is one that its dialler has given up on. */
int rails_add(struct rails *rails, unsigned number, struct byte_stream stream, bool dialled,
	      uint64_t position)
{
	bool is_first = !rails->usable;

	if (rails_usable(rails, number))
		return EINVAL;
	close_rail(rails, number);

	struct rail *rail = memory_alloc(sizeof(*rail));
	if (!rail)
		return ENOMEM;
	memset(rail, 0, offsetof(struct rail, buffer));
	rail->rails = rails;
	rail->number = number;
	rail->stream = stream;
	rail->accepted = position;

	int code = watch_start(rails->net->loop, &rail->watch, stream.fd,
			       is_first ? POLLIN : POLLERR, on_ready);
	if (code) {
		memory_free(rail);
		return code;
	}
	if (stream.tls)
		tls_begin_bulk(stream.tls, &rails->encryption_ns);
	rails->all[number] = rail;
	if (is_first) {
		rails->in = rails->out = rail;
		rails->first = rails->next_out = number;
	}
	if (is_first || dialled)
		rails->usable |= 1U << number;
	if (dialled)
		rails->unnamed |= 1U << number;
	return 0;
}

void rails_close(struct rails *rails)
{
	for (unsigned number = 0; number < RAILS_MAX; number++)
		close_rail(rails, number);
	rails->in = rails->out = NULL;
	rails->usable = rails->unnamed = 0;
	rails->wants_room = false;
}

/* The bytes that the peer's host has not acknowledged, or `unknown` if the kernel does not report
 * them, as under gVisor. */
static size_t backlog_of(const struct rail *rail, size_t unknown)
{
	int bytes;

	return ioctl(rail->stream.fd, SIOCOUTQ, &bytes) == 0 ? (size_t)bytes : unknown;
}

/* What a further frame would wait behind. */
static size_t load_of(const struct rail *rail)
{
	int unsent;

	return rail->rails->long_path && ioctl(rail->stream.fd, SIOCOUTQNSD, &unsent) == 0
		       ? (size_t)unsent
		       : backlog_of(rail, 0);
}

/* Picks the rail with the smallest load, round robin in a tie. `out` is about to get `bytes`. */
static unsigned least_loaded(const struct rails *rails, size_t bytes)
{
	unsigned best = rails->out->number;
	size_t least = SIZE_MAX;

	for (unsigned i = 1; i <= RAILS_MAX && least; i++) {
		const struct rail *rail = rails_usable(rails, (rails->out->number + i) % RAILS_MAX);
		size_t load = rail ? load_of(rail) + (rail == rails->out ? bytes : 0) : SIZE_MAX;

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

	if (number >= RAILS_MAX || !rails->all[number])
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
			shutdown(rails->all[number]->stream.fd, SHUT_RD);
}

/* With TLS, the backlog counts more bytes than the frames have, which errs on the safe side. But
 * the peer can read nothing of a record until all of it has come. */
bool rail_has_delivered(const struct rail *rail, size_t unsent, uint64_t position)
{
	size_t backlog = backlog_of(rail, rail->accepted) + stream_output(&rail->stream);

	if (backlog && rail->stream.tls)
		backlog += TLS_RECORD_BYTES;
	return position + unsent + backlog <= rail->accepted;
}

bool rails_are_drained(const struct rails *rails)
{
	for (unsigned number = 0; number < RAILS_MAX; number++)
		if (rails_usable(rails, number) && backlog_of(rails->all[number], 1))
			return false;
	return true;
}
