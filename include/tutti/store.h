/* A small key-value store that processes share through a TCP server, a file, or functions that you
 * supply. It needs no world, and tutti_init can use one to find the other ranks.
 *
 * Each call blocks for up to the store's timeout. Any call on a key can fail with TUTTI_TIMEOUT, or
 * with TUTTI_PEER_LOST if the server is gone, and its change may then have been made or not. A key
 * is a non-empty string. An empty value is the same as a missing key. */
#ifndef TUTTI_STORE_H
#define TUTTI_STORE_H

#include <tutti/base.h>

#define TUTTI_STORE_KEY_MAX 1024    /* the longest key in bytes, including the prefix */
#define TUTTI_STORE_VALUE_MAX 32768 /* the largest value in bytes */

typedef struct tutti_store tutti_store; /* an open store */

/* The settings of a store. If a field is zero, the environment variable that its comment names
 * applies, and otherwise the default. */
typedef struct tutti_store_config {
	size_t size;        /* sizeof(tutti_store_config); TUTTI_STORE_CONFIG sets it */
	const char *url;    /* TUTTI_URL: "tcp://host:port", "file:///path" or "env://" */
	const char *prefix; /* is put before every key */
	const char *token;  /* TUTTI_TOKEN: without it, only the same user can connect */
	int64_t timeout_ms; /* TUTTI_TIMEOUT: for each call; default 10 minutes */
	int serve;          /* nonzero: this process runs the TCP server until it closes */

	/* To use your own store, set these two functions instead of `url`. They must behave like
	 * tutti_store_get and tutti_store_compare_set, and `get` always has room for the largest
	 * value. They run one at a time, possibly on another thread during tutti_init, and must not
	 * call Tutti. */
	tutti_status (*get)(const char *key, void *value, size_t capacity, size_t *bytes,
			    void *arg);
	tutti_status (*compare_set)(const char *key, const void *expected, size_t expected_bytes,
				    const void *value, size_t bytes, void *arg);
	void *arg;
} tutti_store_config;

/* Builds a configuration for use as an argument, as in
 * `TUTTI_STORE_CONFIG(.url = "file:///x/y")`. */
#define TUTTI_STORE_CONFIG(...) TUTTI_SIZED(tutti_store_config, __VA_ARGS__)

/* Opens a store. It does not wait for the server; the first call on a key does. The caller owns
 * `*store` until tutti_store_close, and it is NULL after a failure. The status is TUTTI_INVALID if
 * neither `config` nor the environment says where the store is, and TUTTI_SYSTEM if a server cannot
 * bind its port. */
TUTTI_API tutti_status tutti_store_open(const tutti_store_config *config, tutti_store **store);

/* Closes and frees a store. No other call may be running on it. Closing a server discards its
 * values, but a file is kept. */
TUTTI_API void tutti_store_close(tutti_store *store);

/* Copies the key's value to `value`. If `bytes` is not NULL, it receives the value's size, which is
 * 0 for a missing key. If the value is larger than `capacity`, nothing is copied and the status is
 * TUTTI_INVALID. */
TUTTI_API tutti_status tutti_store_get(tutti_store *store, const char *key, void *value,
				       size_t capacity, size_t *bytes);

/* Sets the key, replacing any earlier value. */
TUTTI_API tutti_status tutti_store_set(tutti_store *store, const char *key, const void *value,
				       size_t bytes);

/* Atomically sets the key if its value equals `expected`, and otherwise returns TUTTI_MISMATCH. */
TUTTI_API tutti_status tutti_store_compare_set(tutti_store *store, const char *key,
					       const void *expected, size_t expected_bytes,
					       const void *value, size_t bytes);

/* Atomically adds `amount` to a counter. A counter is stored as decimal text, starts at 0, and
 * wraps around on overflow. If `total` is not NULL, it receives the new value. The status is
 * TUTTI_INVALID if the key holds something other than a counter. */
TUTTI_API tutti_status tutti_store_add(tutti_store *store, const char *key, int64_t amount,
				       int64_t *total);

/* Removes the key. Removing a missing key succeeds. */
TUTTI_API tutti_status tutti_store_delete(tutti_store *store, const char *key);

/* Waits until the key exists. It checks at least every 100 ms. */
TUTTI_API tutti_status tutti_store_wait(tutti_store *store, const char *key);

#endif
