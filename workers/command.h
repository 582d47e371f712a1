/* A command is one public call of the master, with its future and the replies that it waits for. */
#ifndef WORKERS_COMMAND_H
#define WORKERS_COMMAND_H

#include "workers/master.h"

/* The arguments of a public call that stay on the master. */
struct command_spec {
	enum verb verb;
	const char *what; /* its name in error messages */
	void *out;
	size_t capacity;
	size_t *out_bytes;
};

struct expected_reply {
	struct list link;
	struct command *command;
	int worker;
};

struct command {
	tutti_master *master;
	struct command_spec spec;
	tutti_future *outcome;  /* a promise */
	tutti_future *delivery; /* a receive from this rank into the user's outputs, or NULL */
	tutti_future *timer;    /* or NULL */
	uint64_t tag;           /* of the delivery */
	int64_t timeout_ms;
	size_t reply_count, unanswered;
	bool watched; /* on_ended has not run yet */
	char label[2 * TUTTI_NAME_MAX + 32];
	struct error error;
	struct expected_reply replies[];
};

/* Creates the command's futures and returns the user's. If that has failed, nothing may be sent. */
tutti_future *command_prepare(struct command *command);
void command_free_if_unused(struct command *command);
/* Starts to copy a result to the user's outputs, or returns NULL if there are none or the command
 * has failed. Call with the lock held. */
tutti_future *command_deliver(struct command *command, const void *result, const uint64_t *bytes);
/* Counts one worker's reply, and may free the command. Call with the lock held. */
void command_answer(struct command *command, int worker, tutti_status status, const char *text);
/* Returns a future that has already failed. */
COLD tutti_future *command_refuse(tutti_master *master, tutti_status status, const char *format,
				  ...) PRINTF(3, 4);

static inline bool has_failed(const tutti_future *future)
{
	return *tutti_future_error(future) != '\0';
}

#endif
