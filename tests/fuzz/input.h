/* What the fuzz targets share. An input is a list of moves: things that the other side does. */
#ifndef TESTS_FUZZ_INPUT_H
#define TESTS_FUZZ_INPUT_H

#include "runtime/loop/loop.h"
#include "tests/rank.h"

enum action {
	MOVE_SAY,     /* `who` sends the bytes, and then `number` zeros */
	MOVE_BEGIN,   /* the library starts its own work; `number` says which */
	MOVE_ABORT,   /* and gives up on some */
	MOVE_HANG_UP, /* `who` closes its connection */
	MOVE_STALL,   /* `who` stops reading */
	MOVE_WAIT,    /* the next timer fires */
	ACTIONS,
};

/* For a cell, any other manner is taken as the place of its payload. */
enum {
	MANNER_USUAL,
	MANNER_LENT
};

/* For a hello. */
enum {
	MANNER_ANSWER = 7, /* an enum answer */
	MANNER_WRONG_TOKEN = 1 << 10,
	MANNER_UNSEALED = 1 << 3, /* its file */
	MANNER_SMALL_FILE = 1 << 4,
	MANNER_NO_FILE = 1 << 5,
	MANNER_MORE_FILES = 1 << 6,
	MANNER_IN_PIECES = 1 << 7,
	MANNER_ENCRYPTED = 1 << 8, /* over TCP */
	MANNER_RAW = 1 << 9,       /* the bytes are sent as they are, past TLS and the handshake */
};

/* Who speaks in the store. Those below the server are clients that hold the token. */
enum speaker {
	SPEAKER_SERVER = 3,
	SPEAKER_STRANGE_CLIENT,
	SPEAKER_STRANGE_SERVER,
	SPEAKERS,
};

/* `size` bytes follow it. */
struct move {
	uint8_t action, who;
	uint16_t size;
	uint16_t manner;
	uint16_t cancelled; /* of a lent payload */
	uint32_t number;
};

struct input {
	const uint8_t *rest;
	size_t left;
	struct move move;
	const uint8_t *bytes;
};

/* False at the end. The action is valid, and the size fits the input. */
bool next_move(struct input *input);

/* Runs the loop until it has nothing to do. */
void settle(struct loop *loop);
void fire_next_timer(struct loop *loop);

/* Plain sockets, which never block. */
void socket_pair(int ends[2]);
void discard_input(int fd);
void hang_up(int *fd);
/* Sends the move's bytes and zeros for as long as the loop reads them. */
void say(int fd, const struct input *input, struct loop *loop);

/* Each target defines this. It is checked to leave no descriptor open. */
void play(struct input *input);

#endif
