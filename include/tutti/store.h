/* A small key-value store that processes share: on a TCP server, in a file, or the user's own. It
 * needs no world, and tutti_init can find the ranks through one.
 *
 * Calls block, each up to the store's timeout. Any call on a key can fail with TUTTI_TIMEOUT, or
 * with TUTTI_PEER_LOST if the server has gone, and a change may then have been made or not. A key
 * is a string that is not empty. An empty value and a missing key are the same thing. */
#ifndef TUTTI_STORE_H
#define TUTTI_STORE_H

#include <tutti/base.h>

#define TUTTI_STORE_KEY_MAX 1024    /* bytes in a key, with the prefix */
#define TUTTI_STORE_VALUE_MAX 32768 /* bytes in a value */

typedef struct tutti_store tutti_store; /* an open store */

/* Which store to open. A zero field leaves the choice to the variable beside it, and then to the
 * default. */
typedef struct tutti_store_config {
	size_t size;        /* sizeof(tutti_store_config); TUTTI_STORE_CONFIG sets it */
	const char *url;    /* TUTTI_URL: "tcp://host:port", "file:///path" or "env://" */
	const char *prefix; /* is put before every key */
	const char *token;  /* TUTTI_TOKEN: without it, a TCP store serves only its user */
	int64_t timeout_ms; /* TUTTI_TIMEOUT: of one call; default 10 minutes */
	int serve;          /* nonzero: this process is the TCP store's server until it closes it */

	/* A store of your own, in place of a URL. All other calls are made of these two, which
	 * keep to the contracts below, with room for any value in `get`. They run one at a time,
	 * during tutti_init perhaps on another thread, and must not call Tutti. */
	tutti_status (*get)(const char *key, void *value, size_t capacity, size_t *bytes,
			    void *arg);
	tutti_status (*compare_set)(const char *key, const void *expected, size_t expected_bytes,
				    const void *value, size_t bytes, void *arg);
	void *arg;
} tutti_store_config;

/* A pointer to a temporary, as an argument: `TUTTI_STORE_CONFIG(.url = "file:///x/y")`. */
#define TUTTI_STORE_CONFIG(...) TUTTI_SIZED(tutti_store_config, __VA_ARGS__)

/* Opens a store, without waiting for its server: the first call that needs it does. `*store` is the
 * caller's until tutti_store_close, and NULL after a failure. TUTTI_INVALID if neither `config` nor
 * the environment says where the store is, and TUTTI_SYSTEM if a server cannot have its port. */
TUTTI_API tutti_status tutti_store_open(const tutti_store_config *config, tutti_store **store);

/* Frees a store, on which no call may be running. A server's values end with it; a file stays. */
TUTTI_API void tutti_store_close(tutti_store *store);

/* Copies the key's value. `bytes`, if not NULL, gets its size: 0 if the key is missing. If that is
 * more than `capacity`, nothing is copied and the status is TUTTI_INVALID. */
TUTTI_API tutti_status tutti_store_get(tutti_store *store, const char *key, void *value,
				       size_t capacity, size_t *bytes);

/* Sets the key, whatever it held. */
TUTTI_API tutti_status tutti_store_set(tutti_store *store, const char *key, const void *value,
				       size_t bytes);

/* Sets the key, in one step, if it holds `expected`. TUTTI_MISMATCH if it holds anything else. */
TUTTI_API tutti_status tutti_store_compare_set(tutti_store *store, const char *key,
					       const void *expected, size_t expected_bytes,
					       const void *value, size_t bytes);

/* Adds, in one step, to a counter, which is decimal text, starts at 0 and wraps. `total`, if not
 * NULL, gets the sum. TUTTI_INVALID if the key holds something else. */
TUTTI_API tutti_status tutti_store_add(tutti_store *store, const char *key, int64_t amount,
				       int64_t *total);

/* Removes the key. It succeeds if the key is missing too. */
TUTTI_API tutti_status tutti_store_delete(tutti_store *store, const char *key);

/* Returns once it sees the key, for which it looks at least every 100 ms. */
TUTTI_API tutti_status tutti_store_wait(tutti_store *store, const char *key);

#endif
