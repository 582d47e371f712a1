/* An intrusive hash table with keys of two words. Adding cannot fail: without memory to grow, the
 * chains just get longer. */
#ifndef RUNTIME_BASE_TABLE_H
#define RUNTIME_BASE_TABLE_H

#include <stddef.h>
#include <stdint.h>

struct table_entry {
	struct table_entry *next;
	uint64_t key[2];
};

struct table {
	struct table_entry **buckets;
	size_t mask, count;
	struct table_entry *first_buckets[64];
};

void table_init(struct table *table);
/* Frees the table's own memory, and leaves its entries alone. */
void table_free(struct table *table);
void table_add(struct table *table, struct table_entry *entry, uint64_t a, uint64_t b);
void table_remove(struct table *table, struct table_entry *entry);
/* `visit` may remove the entry that it is given, and must not add or remove any other. */
void table_visit(struct table *table, void (*visit)(struct table_entry *, void *), void *arg);

/* Folds a value into a hash, such that every bit of each affects every bit of the result. */
static inline uint64_t hash_mix(uint64_t hash, uint64_t value)
{
	hash = (hash ^ value) + 0x9e3779b97f4a7c15;
	hash = (hash ^ hash >> 30) * 0xbf58476d1ce4e5b9;
	hash = (hash ^ hash >> 27) * 0x94d049bb133111eb;
	return hash ^ hash >> 31;
}

uint64_t hash_text(uint64_t hash, const char *text);

static inline struct table_entry **table_bucket(const struct table *table, uint64_t a, uint64_t b)
{
	uint64_t product = (a + (b ^ b >> 32)) * 0x9e3779b97f4a7c15;

	return &table->buckets[product >> 32 & table->mask];
}

static inline struct table_entry *table_find(const struct table *table, uint64_t a, uint64_t b)
{
	struct table_entry *entry = *table_bucket(table, a, b);

	while (entry && (entry->key[0] != a || entry->key[1] != b))
		entry = entry->next;
	return entry;
}

#endif
