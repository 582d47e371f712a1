/* The store's keys and values, in a hash table of bounded size. */
#ifndef NET_STORE_TABLE_H
#define NET_STORE_TABLE_H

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
	struct store_entry *next;
	struct store_value *value; /* NULL while the key is missing */
	struct list waiters;       /* for the server's use */
	size_t key_size;
	uint8_t key[];
};

struct store_table {
	struct store_entry **buckets;
	size_t bucket_count, bytes;
};

/* Everything that returns false or NULL has met a limit or the end of memory. */

bool store_table_init(struct store_table *table, size_t expected_keys);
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
