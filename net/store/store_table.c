/* A chained hash table that never shrinks: a store has few keys, most for one rendezvous. */
#include "net/store/store_table.h"

#include "runtime/base/memory.h"

#include <string.h>

bool store_table_init(struct store_table *table, size_t expected_keys)
{
	*table = (struct store_table){0};
	table->buckets = memory_zalloc(expected_keys + 1, sizeof(struct store_entry *));
	table->bucket_count = table->buckets ? expected_keys + 1 : 0;
	return table->buckets != NULL;
}

void store_table_free(struct store_table *table)
{
	for (size_t i = 0; i < table->bucket_count; i++)
		while (table->buckets[i]) {
			struct store_entry *entry = table->buckets[i];

			table->buckets[i] = entry->next;
			store_value_release(entry->value);
			memory_free(entry);
		}
	memory_free(table->buckets);
}

/* FNV-1a. */
static uint64_t hash_of(struct store_bytes key)
{
	uint64_t hash = 0xcbf29ce484222325;

	for (size_t i = 0; i < key.size; i++)
		hash = (hash ^ ((const uint8_t *)key.data)[i]) * 0x100000001b3;
	return hash;
}

struct store_entry *store_table_entry(struct store_table *table, struct store_bytes key)
{
	struct store_entry **bucket = &table->buckets[hash_of(key) % table->bucket_count];
	struct store_entry *entry;

	for (entry = *bucket; entry; entry = entry->next)
		if (entry->key_size == key.size && memcmp(entry->key, key.data, key.size) == 0)
			return entry;

	size_t bytes = sizeof(*entry) + key.size;
	entry = table->bytes + bytes <= STORE_TABLE_MAX ? memory_alloc(bytes) : NULL;
	if (!entry)
		return NULL;
	*entry = (struct store_entry){.next = *bucket, .key_size = key.size};
	list_init(&entry->waiters);
	memcpy(entry->key, key.data, key.size);
	table->bytes += bytes;
	return *bucket = entry;
}

/* Gives the entry a new value, and leaves the old one to the replies that still hold it. */
static bool replace(struct store_entry *entry, struct store_bytes head, struct store_bytes tail)
{
	struct store_value *value = memory_zalloc(1, sizeof(*value));

	if (!value)
		return false;
	value->references = 1;
	if (!store_buffer_add(&value->bytes, head.data, head.size) ||
	    !store_buffer_add(&value->bytes, tail.data, tail.size)) {
		store_value_release(value);
		return false;
	}
	store_value_release(entry->value);
	entry->value = value;
	return true;
}

bool store_table_write(struct store_table *table, struct store_entry *entry, size_t keep,
		       struct store_bytes bytes)
{
	struct store_bytes old = store_value_bytes(entry->value);
	size_t total = table->bytes - old.size + keep + bytes.size;
	bool in_place = entry->value && entry->value->references == 1 && keep == old.size;

	if (keep + bytes.size > STORE_VALUE_MAX || total > STORE_TABLE_MAX)
		return false;
	if (in_place ? !store_buffer_add(&entry->value->bytes, bytes.data, bytes.size)
		     : !replace(entry, (struct store_bytes){old.data, keep}, bytes))
		return false;
	table->bytes = total;
	return true;
}

struct store_bytes store_value_bytes(const struct store_value *value)
{
	if (!value || !value->bytes.size)
		return (struct store_bytes){"", 0};
	return (struct store_bytes){value->bytes.data, value->bytes.size};
}

void store_value_release(struct store_value *value)
{
	if (!value || --value->references)
		return;
	store_buffer_free(&value->bytes);
	memory_free(value);
}
