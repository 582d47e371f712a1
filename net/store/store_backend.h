/* The interface of a store's back end. It executes two kinds of request, on which store.c builds
 * the rest. */
#ifndef NET_STORE_STORE_BACKEND_H
#define NET_STORE_STORE_BACKEND_H

#include "net/store/store_wire.h"
#include "runtime/config/settings.h"

#include <pthread.h>
#include <tutti/store.h>

/* One public call. */
struct store_call {
	char key[TUTTI_STORE_KEY_MAX + 1]; /* with the prefix */
	int64_t started_at, deadline;      /* by loop_now */
	struct error error;
	size_t size; /* of `value`, which STORE_GET fills */
	char value[TUTTI_STORE_VALUE_MAX];
};

/* A failure is described in the call's error, except for TUTTI_MISMATCH. */
struct store_class {
	size_t size; /* of its struct, which begins with a tutti_store and starts as zeros */
	tutti_status (*open)(tutti_store *, struct error *); /* optional, like `close` */
	void (*close)(tutti_store *);                        /* not called after a failed `open` */
	/* The verb is STORE_GET or STORE_SWAP, and the key is the call's. */
	tutti_status (*execute)(tutti_store *, struct store_call *, struct store_request);
};

/* For a file:// URL, and for a tcp:// or env:// URL. */
extern const struct store_class store_file, store_tcp;

/* Elects rank 0 among the processes of one job by a lock in the file of a file:// URL. The winner
 * gets a descriptor, and holds the lock until it closes that. The others get -1. */
tutti_status store_file_elect_root(const struct settings *settings, int *fd, struct error *error);

struct tutti_store {
	const struct store_class *class;
	pthread_mutex_t lock;      /* around `execute` */
	tutti_store_config config; /* its strings are not kept */
	struct settings settings;  /* the place, the key and the timeout */
	char prefix[TUTTI_STORE_KEY_MAX + 1];
};

/* Sleeps before another try. False, with no sleep, once the deadline has passed. */
bool store_pause(const struct store_call *call);

#endif
