/* The interface of a store's back end. It has two operations, on which store.c builds the rest. */
#ifndef NET_STORE_STORE_BACKEND_H
#define NET_STORE_STORE_BACKEND_H

#include "net/store/store_wire.h"
#include "runtime/config/settings.h"

#include <pthread.h>
#include <tutti/store.h>

/* One public call. */
struct store_call {
	char key[TUTTI_STORE_KEY_MAX + 1]; /* with the prefix */
	int64_t started_at, deadline;      /* by store_clock */
	struct error error;
	size_t size; /* of `value`, which `get` fills */
	char value[TUTTI_STORE_VALUE_MAX];
};

/* A failure is described in the call's error, except for TUTTI_MISMATCH. */
struct store_class {
	size_t size; /* of its struct, which begins with a tutti_store and starts as zeros */
	tutti_status (*open)(tutti_store *, struct error *); /* optional, like `close` */
	void (*close)(tutti_store *);                        /* not called after a failed `open` */
	tutti_status (*get)(tutti_store *, struct store_call *);
	tutti_status (*swap)(tutti_store *, struct store_call *, struct store_bytes expected,
			     struct store_bytes value);
};

/* For a file:// URL, and for a tcp:// or env:// URL. */
extern const struct store_class store_file, store_tcp;

struct tutti_store {
	const struct store_class *class;
	pthread_mutex_t lock;      /* around `get` and `swap` */
	tutti_store_config config; /* its strings are not kept */
	struct settings settings;  /* the place, the key and the timeout */
	char prefix[TUTTI_STORE_KEY_MAX + 1];
};

/* Nanoseconds. */
int64_t store_clock(void);

/* Sleeps before another try. False, with no sleep, once the deadline has passed. */
bool store_pause(const struct store_call *call);

#endif
