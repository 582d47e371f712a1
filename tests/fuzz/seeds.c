/* Writes the fuzzers' first inputs into a folder for each, below the
 * present one. Real ranks play each act, and what the subject receives is recorded. */
#include "net/bootstrap/rendezvous/exchange.h"
#include "net/peer/peer.h"
#include "net/transport/connect/handshake.h"
#include "tests/fuzz/acts.h"
#include "tests/fuzz/input.h"
#include "tests/job.h"

#include <stdio.h>

enum {
	PAYLOAD_KEPT = 1024 /* bytes; zeros stand in for the rest */
};

static FILE *seed;
static unsigned act_number;

static void begin_seed(const char *folder, unsigned number)
{
	char path[64];

	(void)snprintf(path, sizeof(path), "%s/seed-%u", folder, number);
	seed = fopen(path, "w");
	CHECK_THAT(seed, "cannot write %s", path);
}

static void end_seed(void)
{
	CHECK_EQ(fclose(seed), 0);
	seed = NULL;
}

static void record(struct move move, const void *bytes)
{
	fwrite(&move, sizeof(move), 1, seed);
	if (move.size)
		fwrite(bytes, move.size, 1, seed);
}

__typeof__(peer_receive) __real_peer_receive, __wrap_peer_receive;

void __wrap_peer_receive(struct peer *peer, const struct frame *frame, const void *payload,
			 const _Atomic uint16_t *cancelled)
{
	struct {
		struct frame frame;
		char payload[PAYLOAD_KEPT];
	} copy = {.frame = *frame};
	uint32_t kept = cancelled ? 0 : MIN(frame->length, PAYLOAD_KEPT);

	span_copy(span_of(copy.payload, kept), span_of(payload, kept));
	if (seed && peer->rank != SUBJECT)
		record((struct move){MOVE_SAY, peer->rank, sizeof(*frame) + kept,
				     cancelled ? MANNER_LENT : MANNER_USUAL, 0,
				     frame->length - kept},
		       &copy);
	__real_peer_receive(peer, frame, payload, cancelled);
}

static void play_act(tutti_group *world)
{
	struct act act = {0};

	meet_driving(world);
	if (this_rank() == SUBJECT) {
		begin_seed(in_mode(MODE_SHM) ? "cells" : "frames", act_number);
		record((struct move){MOVE_BEGIN, .number = act_number}, NULL);
	}
	meet();
	act_begin(&act, world, act_number);
	for (size_t i = 0; i < act.future_count; i++)
		tutti_wait(act.futures[i], TUTTI_FOREVER);
	if (this_rank() == SUBJECT) {
		end_seed();
		gate_open(0);
	}
	gate_wait_driving(world, 0, 1);
	act_end(&act);
}

/* The subject leaves last, and so hears the others' goodbyes. */
static void play_goodbye(tutti_group *world)
{
	if (this_rank() == SUBJECT)
		begin_seed(in_mode(MODE_SHM) ? "cells" : "frames", ACTS);
	meet();
	if (this_rank() != SUBJECT)
		return;
	CHECK_FAILS(tutti_recv(world, NULL, 0, TUTTI_U8, 0, 0, NULL), TUTTI_PEER_LOST, "");
	end_seed();
}

/* Rank 0 records what its clients say, and the subject what the server says. */
static bool in_exchange;

__typeof__(store_buffer_receive) __real_store_buffer_receive, __wrap_store_buffer_receive;
__typeof__(exchange_run) __real_exchange_run, __wrap_exchange_run;

int __wrap_store_buffer_receive(struct store_buffer *buffer, const struct byte_stream *stream,
				size_t limit)
{
	size_t before = buffer->size;
	int code = __real_store_buffer_receive(buffer, stream, limit);
	int speaker = in_exchange ? SPEAKER_SERVER : SPEAKER_STRANGE_SERVER;

	if (this_rank() == 0)
		speaker = limit == STORE_REQUEST_MAX ? stream->fd % SPEAKER_SERVER
						     : SPEAKER_STRANGE_CLIENT;
	if (seed && buffer->size > before && (this_rank() || limit <= STORE_REQUEST_MAX))
		record((struct move){MOVE_SAY, speaker, .size = buffer->size - before},
		       buffer->data + before);
	return code;
}

co_result __wrap_exchange_run(struct address_exchange *exchange)
{
	if (seed && !in_exchange && this_rank() == SUBJECT)
		record((struct move){MOVE_BEGIN, .size = sizeof(struct endpoint)},
		       &exchange->self.endpoint);
	in_exchange = true;
	return __real_exchange_run(exchange);
}

static void play_exchange(void)
{
	if (this_rank() <= SUBJECT)
		begin_seed("store", (unsigned)this_rank());

	tutti_group *world = join_world();
	if (seed)
		end_seed();
	CHECK_OK(tutti_finalize(world));
}

static void run(struct job job)
{
	const char *problem = try_job(&job);

	CHECK_THAT(!problem, "%s", problem);
}

/* The subject dials the newcomer's listener, or the newcomer dials the subject's. */
static void write_handshakes(void)
{
	begin_seed("handshake", 0);
	record((struct move){MOVE_SAY, .who = 0, .number = NEWCOMER}, NULL);
	end_seed();
	begin_seed("handshake", 1);
	record((struct move){.action = MOVE_BEGIN}, NULL);
	record((struct move){MOVE_SAY, .who = 1, .number = NEWCOMER}, NULL);
	record((struct move){MOVE_SAY, .who = 1, .manner = ANSWER_WELCOME, .number = NEWCOMER},
	       NULL);
	end_seed();
}

/* The newcomer opens a link, adds to it, sends a header, and starts a second session. */
static void write_sessions(unsigned number, uint16_t manner)
{
	struct move hello = {MOVE_SAY, 0, sizeof(struct resumption), manner, ROLE_LINK, NEWCOMER};
	struct tcp_header header = {.frame.type = FRAME_CREDIT};

	begin_seed("sessions", number);
	record(hello, &(struct resumption){0});
	record((struct move){MOVE_SAY, .size = sizeof(header)}, &header);
	hello.who = 1;
	hello.cancelled = ROLE_LIVENESS;
	record(hello, &(struct resumption){.session = 1});
	record((struct move){MOVE_SAY, 1, 1, .manner = MANNER_RAW}, "c");
	hello.who = 2;
	hello.cancelled = ROLE_LINK;
	record(hello, &(struct resumption){.accepted = sizeof(header), .session = 1});
	record((struct move){MOVE_SAY, 2, 5, .manner = MANNER_RAW}, "\x17\x03\x03\x00\x20");
	end_seed();
}

/* A peer asks for a ping, answers one, and says who has left. */
static void write_detector_frames(void)
{
	struct {
		struct frame frame;
		uint8_t bitmap;
	} departed = {{.type = FRAME_DEPARTED, .length = 1}, 1 << 2};
	struct move move = {MOVE_SAY, .size = sizeof(struct frame)};

	begin_seed("frames", ACTS + 1);
	record(move, &(struct frame){.type = FRAME_PING_REQUEST, .key = 2});
	record((struct move){MOVE_HANG_UP, .who = 2}, NULL);
	record(move, &(struct frame){.type = FRAME_PING_REPLY, .key = 2, .total = 1});
	record((struct move){MOVE_SAY, 2, .size = sizeof(struct frame)},
	       &(struct frame){.type = FRAME_CREDIT});
	move.size++;
	record(move, &departed);
	end_seed();
}

int main(void)
{
	unsigned modes = BOTH_TRANSPORTS | MODE_EPOLL | MODE_CALLER;

	for (act_number = 0; act_number < ACTS; act_number++)
		run((struct job){ACT_RANKS, play_act, .modes = modes});
	run((struct job){ACT_RANKS, play_goodbye, .modes = modes});
	run((struct job){ACT_RANKS, .raw = play_exchange, .modes = MODE_CALLER});
	write_handshakes();
	write_sessions(0, MANNER_USUAL);
	write_sessions(1, MANNER_ENCRYPTED);
	write_detector_frames();
	return 0;
}
