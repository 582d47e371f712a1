/* A chained hash table that doubles when it is full. */
#include "runtime/base/table.h"

#include "runtime/base/error.h"
#include "runtime/base/list.h"
#include "runtime/base/memory.h"

void table_init(struct table *table)
{
	*table = (struct table){.mask = LENGTH(table->first_buckets) - 1};
	table->buckets = table->first_buckets;
}

void table_free(struct table *table)
{
	if (table->buckets != table->first_buckets)
		memory_free(table->buckets);
}

static void insert(struct table_entry *entry, void *table)
{
	struct table_entry **bucket = table_bucket(table, entry->key[0], entry->key[1]);

	entry->next = *bucket;
	*bucket = entry;
}

NOINLINE static void grow(struct table *table)
{
	struct table larger = {.mask = table->mask * 2 + 1};

	larger.buckets = memory_zalloc(larger.mask + 1, sizeof(struct table_entry *));
	if (!larger.buckets)
		return;
	table_visit(table, insert, &larger);
	table_free(table);
	table->buckets = larger.buckets;
	table->mask = larger.mask;
}

void table_add(struct table *table, struct table_entry *entry, uint64_t a, uint64_t b)
{
	if (table->count++ > table->mask)
		grow(table);
	entry->key[0] = a;
	entry->key[1] = b;
	insert(entry, table);
}

void table_remove(struct table *table, struct table_entry *entry)
{
	struct table_entry **from = table_bucket(table, entry->key[0], entry->key[1]);

	while (*from != entry)
		from = &(*from)->next;
	*from = entry->next;
	table->count--;
}

NOINLINE void table_visit(struct table *table, void (*visit)(struct table_entry *, void *),
			  void *arg)
{
	for (size_t i = 0; i <= table->mask; i++) {
		struct table_entry *next;

		for (struct table_entry *entry = table->buckets[i]; entry; entry = next) {
			next = entry->next;
			visit(entry, arg);
		}
	}
}

uint64_t hash_text(uint64_t hash, const char *text)
{
	do
		hash = hash_mix(hash, (unsigned char)*text);
	while (*text++);
	return hash;
}
