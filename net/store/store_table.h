/* The store's keys and values, in a table of bounded size. */
#ifndef NET_STORE_STORE_TABLE_H
#define NET_STORE_STORE_TABLE_H

#include "net/store/store_wire.h"
#include "runtime/base/list.h"

enum {
	STORE_TABLE_MAX = 64 << 20 /* bytes, entries included */
};

/* Replies refer to a value, so that a large one is not copied for each of its readers. It changes
 * only while the table alone holds it. */
struct store_value {
	size_t references;
	struct store_buffer bytes;
};

struct store_entry {
	struct store_bytes key;    /* must be first, for tsearch; the bytes follow this struct */
	struct store_value *value; /* NULL while the key is missing */
	struct list waiters;       /* for the server's use */
};

struct store_table {
	void *root; /* for tsearch; NULL when the table is empty */
	size_t bytes;
};

/* A result of false or NULL means that a limit was reached or that memory has run out. */

void store_table_free(struct store_table *table);

/* Finds the key's entry, or makes one without a value. An entry lives as long as the table. */
struct store_entry *store_table_entry(struct store_table *table, struct store_bytes key);

/* Keeps the first `keep` bytes of the value, and puts `bytes` behind them. */
bool store_table_write(struct store_table *table, struct store_entry *entry, size_t keep,
		       struct store_bytes bytes);

/* For both, NULL is an empty value. */
struct store_bytes store_value_bytes(const struct store_value *value);
void store_value_release(struct store_value *value);

#endif
