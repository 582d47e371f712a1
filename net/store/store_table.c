/* A search tree from libc that never shrinks: a store has few keys, most for one rendezvous. */
#include "net/store/store_table.h"

#include "runtime/base/memory.h"

#include <search.h>
#include <string.h>

static void free_entry(void *entry)
{
	store_value_release(((struct store_entry *)entry)->value);
	memory_free(entry);
}

void store_table_free(struct store_table *table)
{
	tdestroy(table->root, free_entry);
}

static int compare_keys(const void *left, const void *right)
{
	const struct store_bytes *a = left, *b = right;

	if (a->size != b->size)
		return a->size < b->size ? -1 : 1;
	return memcmp(a->data, b->data, a->size);
}

struct store_entry *store_table_entry(struct store_table *table, struct store_bytes key)
{
	struct store_entry **found = tfind(&key, &table->root, compare_keys);

	if (found)
		return *found;

	size_t bytes = sizeof(struct store_entry) + key.size;
	struct store_entry *entry =
		table->bytes + bytes <= STORE_TABLE_MAX ? memory_alloc(bytes) : NULL;
	if (!entry)
		return NULL;
	*entry = (struct store_entry){.key = {memcpy(entry + 1, key.data, key.size), key.size}};
	list_init(&entry->waiters);
	if (!tsearch(entry, &table->root, compare_keys)) {
		memory_free(entry);
		return NULL;
	}
	table->bytes += bytes;
	return entry;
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
