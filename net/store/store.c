/* The public store. It checks the arguments, and builds every call from get and
 * compare-and-swap. */
#include "net/store/store_backend.h"
#include "runtime/base/memory.h"
#include "runtime/base/sized.h"
#include "runtime/loop/loop.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNTER_SIZE sizeof("-9223372036854775808")

_Static_assert(TUTTI_STORE_VALUE_MAX <= STORE_FIELD_MAX, "a value fits a request");

static tutti_status execute_callback(tutti_store *store, struct store_call *call,
				     struct store_request request)
{
	const tutti_store_config *config = &store->config;
	bool swaps = request.verb == STORE_SWAP;
	tutti_status status;

	if (swaps) {
		status =
			config->compare_set(call->key, request.expected.data, request.expected.size,
					    request.value.data, request.value.size, config->arg);
	} else {
		call->size = 0;
		status = config->get(call->key, call->value, sizeof(call->value), &call->size,
				     config->arg);
		if (status == TUTTI_OK && call->size > sizeof(call->value))
			status = TUTTI_INVALID;
	}
	if (status == TUTTI_OK || (swaps && status == TUTTI_MISMATCH))
		return status;
	return error_set(&call->error,
			 status == TUTTI_PENDING || status == TUTTI_MISMATCH ? TUTTI_SYSTEM
									     : status,
			 "the store's own %s has returned '%s'", swaps ? "compare_set" : "get",
			 tutti_status_name(status));
}

static const struct store_class store_callbacks = {sizeof(tutti_store),
						   .execute = execute_callback};

/* The settings ask for a world of one, so that no launcher's variables affect them. */
static tutti_status read_config(tutti_store_config *config, struct settings *settings,
				const tutti_store_config *given, struct error *error)
{
	if (sized_read(config, sizeof(*config), given, "store_config", error) ||
	    settings_read(settings,
			  TUTTI_CONFIG(.world_size = 1, .timeout_ms = config->timeout_ms,
				       .token = config->token, .url = config->url, .job = "store"),
			  error))
		return error->status;
	if (!config->get != !config->compare_set || (config->get && config->url))
		return error_set(error, TUTTI_INVALID,
				 "a store of your own needs both get and compare_set, and no url");
	if (!config->get && !settings->path[0] &&
	    !(settings->master_addr[0] && settings->master_port))
		return error_set(error, TUTTI_INVALID,
				 "the store has no place; give it a url, or set MASTER_ADDR and "
				 "MASTER_PORT");
	if (config->prefix && strlen(config->prefix) >= TUTTI_STORE_KEY_MAX)
		return error_set(error, TUTTI_INVALID,
				 "the prefix leaves no room in a key of %d bytes",
				 TUTTI_STORE_KEY_MAX);
	return TUTTI_OK;
}

tutti_status tutti_store_open(const tutti_store_config *given, tutti_store **out)
{
	struct error *error = error_last();
	tutti_store_config config;
	struct settings settings = {0};

	if (!out)
		return error_set(error, TUTTI_INVALID, "tutti_store_open: store is NULL");
	*out = NULL;
	if (read_config(&config, &settings, given, error) != TUTTI_OK)
		return error->status;

	const struct store_class *class = config.get         ? &store_callbacks
					  : settings.path[0] ? &store_file
							     : &store_tcp;
	tutti_store *store = memory_zalloc(1, class->size);
	if (!store)
		return error_system(error, ENOMEM, "cannot open the store");
	*store = (tutti_store){class, PTHREAD_MUTEX_INITIALIZER, config, settings, ""};
	(void)snprintf(store->prefix, sizeof(store->prefix), "%s",
		       config.prefix ? config.prefix : "");
	if (class->open && class->open(store, error) != TUTTI_OK) {
		memory_free(store);
		return error->status;
	}
	*out = store;
	return TUTTI_OK;
}

void tutti_store_close(tutti_store *store)
{
	if (store && store->class->close)
		store->class->close(store);
	memory_free(store);
}

static tutti_status begin(const tutti_store *store, struct store_call *call, const char *key)
{
	if (!store || !key || !key[0])
		return error_set(&call->error, TUTTI_INVALID, "a store and a key are needed");
	if (strlen(store->prefix) + strlen(key) > TUTTI_STORE_KEY_MAX)
		return error_set(&call->error, TUTTI_INVALID,
				 "a key has at most %d bytes, with the prefix",
				 TUTTI_STORE_KEY_MAX);
	memcpy(stpcpy(call->key, store->prefix), key, strlen(key) + 1);
	call->started_at = loop_now(NULL);
	call->deadline = loop_deadline(NULL, store->settings.timeout_ms);
	return TUTTI_OK;
}

static tutti_status check_value(struct store_call *call, const void *value, size_t size)
{
	if (size && !value)
		return error_set(&call->error, TUTTI_INVALID, "a value of %zu bytes is NULL", size);
	if (size > TUTTI_STORE_VALUE_MAX)
		return error_set(&call->error, TUTTI_INVALID,
				 "a value has %zu bytes; the limit is %d", size,
				 TUTTI_STORE_VALUE_MAX);
	return TUTTI_OK;
}

static tutti_status end(const struct store_call *call, const char *verb, const char *key,
			tutti_status status)
{
	if (status != TUTTI_OK)
		error_set(error_last(), status, "cannot %s '%.80s' in the store: %s", verb,
			  key ? key : "",
			  status == TUTTI_MISMATCH ? "it holds another value" : call->error.text);
	return status;
}

static tutti_status get(tutti_store *store, struct store_call *call)
{
	pthread_mutex_lock(&store->lock);

	tutti_status status =
		store->class->execute(store, call, (struct store_request){.verb = STORE_GET});
	pthread_mutex_unlock(&store->lock);
	return status;
}

static tutti_status swap(tutti_store *store, struct store_call *call, const void *expected,
			 size_t expected_size, const void *value, size_t size)
{
	struct store_request request = {STORE_SWAP,
					.expected = {expected_size ? expected : "", expected_size},
					.value = {size ? value : "", size}};

	pthread_mutex_lock(&store->lock);

	tutti_status status = store->class->execute(store, call, request);
	pthread_mutex_unlock(&store->lock);
	return status;
}

/* Replaces what `get` has just read. TUTTI_MISMATCH asks for another try. */
static tutti_status replace(tutti_store *store, struct store_call *call, const void *value,
			    size_t size)
{
	tutti_status status = swap(store, call, call->value, call->size, value, size);

	if (status == TUTTI_MISMATCH && !store_pause(call))
		return error_set(&call->error, TUTTI_TIMEOUT, "others kept changing it");
	return status;
}

static tutti_status copy_out(struct store_call *call, void *value, size_t capacity, size_t *bytes)
{
	if (!value && capacity)
		return error_set(&call->error, TUTTI_INVALID, "value is NULL, but capacity is %zu",
				 capacity);
	if (bytes)
		*bytes = call->size;
	if (call->size > capacity)
		return error_set(&call->error, TUTTI_INVALID,
				 "it has %zu bytes, and there is room for %zu", call->size,
				 capacity);
	if (call->size)
		memcpy(value, call->value, call->size);
	return TUTTI_OK;
}

tutti_status tutti_store_get(tutti_store *store, const char *key, void *value, size_t capacity,
			     size_t *bytes)
{
	struct store_call call;
	bool failed = begin(store, &call, key) || get(store, &call) ||
		      copy_out(&call, value, capacity, bytes);

	return end(&call, "get", key, failed ? call.error.status : TUTTI_OK);
}

static tutti_status set(tutti_store *store, const char *verb, const char *key, const void *value,
			size_t size)
{
	struct store_call call;
	tutti_status status = TUTTI_MISMATCH;

	if (begin(store, &call, key) || check_value(&call, value, size))
		status = TUTTI_INVALID;
	while (status == TUTTI_MISMATCH)
		status = get(store, &call) ? call.error.status : replace(store, &call, value, size);
	return end(&call, verb, key, status);
}

tutti_status tutti_store_set(tutti_store *store, const char *key, const void *value, size_t bytes)
{
	return set(store, "set", key, value, bytes);
}

tutti_status tutti_store_delete(tutti_store *store, const char *key)
{
	return set(store, "delete", key, NULL, 0);
}

tutti_status tutti_store_compare_set(tutti_store *store, const char *key, const void *expected,
				     size_t expected_bytes, const void *value, size_t bytes)
{
	struct store_call call;
	bool invalid = begin(store, &call, key) || check_value(&call, expected, expected_bytes) ||
		       check_value(&call, value, bytes);

	return end(&call, "set", key,
		   invalid ? TUTTI_INVALID
			   : swap(store, &call, expected, expected_bytes, value, bytes));
}

static tutti_status try_adding(tutti_store *store, struct store_call *call, int64_t amount,
			       int64_t *total)
{
	char text[COUNTER_SIZE] = "", *end_of_number;

	if (get(store, call) != TUTTI_OK)
		return call->error.status;
	memcpy(text, call->value, call->size < sizeof(text) ? call->size : 0);
	errno = 0;
	*total = (int64_t)((uint64_t)strtoll(text, &end_of_number, 10) + (uint64_t)amount);
	if (errno || (size_t)(end_of_number - text) != call->size)
		return error_set(&call->error, TUTTI_INVALID, "it holds no counter");
	return replace(store, call, text, (size_t)snprintf(text, sizeof(text), "%" PRId64, *total));
}

tutti_status tutti_store_add(tutti_store *store, const char *key, int64_t amount, int64_t *total)
{
	struct store_call call;
	tutti_status status = begin(store, &call, key) ? TUTTI_INVALID : TUTTI_MISMATCH;
	int64_t sum = 0;

	while (status == TUTTI_MISMATCH)
		status = try_adding(store, &call, amount, &sum);
	if (status == TUTTI_OK && total)
		*total = sum;
	return end(&call, "add to", key, status);
}

tutti_status tutti_store_wait(tutti_store *store, const char *key)
{
	struct store_call call;
	tutti_status status = begin(store, &call, key);

	while (!status && !(status = get(store, &call)) && !call.size)
		if (!store_pause(&call) || loop_now(NULL) >= call.deadline)
			status = error_set(&call.error, TUTTI_TIMEOUT,
					   "nobody has set it in %" PRId64 " ms",
					   store->settings.timeout_ms);
	return end(&call, "find", key, status);
}
