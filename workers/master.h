/* The master's state. A command is one public call; it sends a parcel down the channel of each
 * worker that it involves, and leaves a ticket there to collect the reply.
 *
 * The user's abort never reaches a message to or from a worker, since those use only memory of
 * ours. So every request is run and answered, and the workers stay in step.
 *
 * One lock guards it all. Tutti runs no callback inside the calls that are made under it. */
#ifndef WORKERS_MASTER_H
#define WORKERS_MASTER_H

#include "runtime/base/list.h"
#include "workers/wire.h"

#include <pthread.h>
#include <stdatomic.h>

/* A request on its way. It is freed when its send is done. */
struct parcel {
	struct list link;
	struct channel *channel;
	tutti_future *send;
	struct request request;
	char payload[];
};

struct channel {
	tutti_master *master;
	int worker;
	struct list parcels, tickets; /* oldest first */
	tutti_future *step;           /* the next step of the oldest ticket's reply, or NULL */
	void (*after_step)(struct channel *channel);
	struct reply reply;
	void *payload;
	struct error failure; /* why the channel is closed; TUTTI_OK while it is open */
};

struct tutti_master {
	pthread_mutex_t lock;
	size_t references; /* one for each callback to come, and for each holder of the lock */
	tutti_group *line;
	tutti_future *life;               /* a promise that shutdown or tutti_finalize ends */
	uint64_t deliveries, collectives; /* so far */
	int size;
	struct channel channels[]; /* by rank; the master's own is unused */
};

/* What a public call asks for, beyond its requests. */
struct order {
	enum verb verb;
	const char *what; /* for messages */
	void *out;
	size_t capacity;
	size_t *out_bytes;
};

struct ticket {
	struct list link;
	struct command *command;
	int worker;
};

struct command {
	tutti_master *master;
	struct order order;
	tutti_future *outcome;  /* a promise */
	tutti_future *delivery; /* receives the user's outputs from ourselves, or NULL */
	tutti_future *timer;    /* or NULL */
	uint64_t tag;           /* of the delivery */
	int64_t timeout_ms;
	size_t ticket_count, unanswered;
	bool watched; /* its callback is still to come */
	char label[2 * TUTTI_NAME_MAX + 32];
	struct error error;
	struct ticket tickets[];
};

/* master.c */

void master_lock(tutti_master *master);
void master_unlock(tutti_master *master); /* may free the master */

/* Arranges for a callback, which starts with master_resume. Without memory for that, it ends the
 * future and returns false. Either way the caller keeps its reference. */
bool master_watch(tutti_master *master, tutti_future *future,
		  void (*callback)(tutti_future *future, void *arg), void *arg);
void master_resume(tutti_master *master);

/* channel.c, under the lock */

void channel_init(struct channel *channel, tutti_master *master, int worker);
/* Takes the parcel over. The ticket is answered exactly once, perhaps during this call. */
void channel_post(struct channel *channel, struct parcel *parcel, struct ticket *ticket);
/* Fails its tickets, now and later, and tells the worker. Harmless if it is closed. */
void channel_hang_up(struct channel *channel, tutti_status status, const char *why);

/* command.c */

/* Takes over the list of parcels, and returns the user's future. It takes the lock. */
tutti_future *command_submit(tutti_master *master, const struct order *order, struct list *parcels,
			     const tutti_options *options);
/* Under the lock: starts copying a result to the user. NULL if nobody wants it. */
tutti_future *command_deliver(struct command *command, const void *result, const uint64_t *bytes);
/* Under the lock: counts one worker's answer. It may free the command. */
void command_answer(struct command *command, int worker, tutti_status status, const char *text);
/* A future that has already failed. */
COLD tutti_future *command_refuse(tutti_master *master, tutti_status status, const char *format,
				  ...) PRINTF(3, 4);
void parcels_free(struct list *parcels);

#endif
