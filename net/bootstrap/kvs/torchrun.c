/* The KVS in the TCP store of torchrun's agent, at MASTER_ADDR and MASTER_PORT.
 *
 * That store outlives the ranks, and nodes can disagree on how often the ranks have been restarted.
 * So there is one key, which each new rank 0 overwrites, and the other ranks read it again until
 * the unique id in it works.
 *
 * The store of PyTorch 2.1 numbers its verbs differently, and hangs up on the first request of a
 * newer client. A rank then connects again, with the older numbers. */
#include "net/bootstrap/kvs/kvs.h"
#include "net/socket/connector.h"
#include "net/store/store_client.h"
#include "runtime/base/coroutine.h"

#include <stdio.h>
#include <string.h>

#define KEY_PREFIX "/tutti/"
#define PADDED_KEY_BYTES 256

struct torch {
	struct kvs kvs;
	struct connector connector;
	struct store_client store;
	char key[sizeof(KEY_PREFIX) + JOB_NAME_SIZE];
	int line;
	bool is_old, has_answered;
};

static void post(struct torch *torch, enum store_verb verb)
{
	const char *text = torch->kvs.text;

	store_post(&torch->store, (struct store_request){.verb = verb,
							 .key = {torch->key, strlen(torch->key)},
							 .value = {text, strlen(text)}});
}

static void read_again(struct timer *timer)
{
	post(OWNER(timer, struct torch, kvs.pause), STORE_GET);
}

/* Asks for any reply. PyTorch 2.1 reads the start of this as the length of a key, and the padding
 * makes that too large for any allocation, which would otherwise take all of the host's memory. */
static void greet(struct torch *torch)
{
	char key[PADDED_KEY_BYTES];

	memset(key, '-', sizeof(key));
	memcpy(key, KEY_PREFIX, sizeof(KEY_PREFIX) - 1);
	if (!torch->is_old)
		store_post(&torch->store, (struct store_request){.verb = STORE_VALIDATE});
	store_post(&torch->store, (struct store_request){STORE_ADD, .key = {key, sizeof(key)}});
}

static co_result run_protocol(struct torch *torch)
{
	struct store_bytes value;
	int64_t number;
	uint8_t byte;

	CO_BEGIN(torch);
	greet(torch);
	if (torch->kvs.is_root)
		post(torch, STORE_SET);
	post(torch, STORE_WAIT);
	CO_AWAIT(torch, (torch->has_answered = store_take_number(&torch->store, &number)));
	CO_AWAIT(torch, store_take_byte(&torch->store, &byte));
	post(torch, STORE_GET);
	for (;;) {
		CO_AWAIT(torch, store_take_value(&torch->store, &value));
		kvs_set_text(&torch->kvs, value.data, value.size);
		kvs_report(&torch->kvs);
		kvs_read_later(&torch->kvs, read_again);
	}
	CO_END(torch);
}

static void on_store_changed(struct store_client *store)
{
	struct torch *torch = OWNER(store, struct torch, store);
	const struct settings *settings = torch->kvs.settings;

	if (!store->fault) {
		run_protocol(torch);
		return;
	}
	if (!torch->is_old && !torch->has_answered) {
		torch->is_old = true;
		torch->line = 0;
		connector_retry(&torch->connector, store->code);
		store_client_close(store);
		return;
	}
	error_system(&torch->kvs.error, store->code, "lost torchrun's store at %s port %d",
		     settings->master_addr, settings->master_port);
	kvs_report(&torch->kvs);
}

static void on_connected(struct connector *connector, int fd)
{
	struct torch *torch = OWNER(connector, struct torch, connector);

	store_client_open(&torch->store, torch->kvs.loop, fd, NULL, on_store_changed);
	torch->store.lacks_validate = torch->is_old;
	on_store_changed(&torch->store);
}

static void open_torch(struct kvs *kvs)
{
	struct torch *torch = OWNER(kvs, struct torch, kvs);
	const struct settings *settings = kvs->settings;

	(void)snprintf(torch->key, sizeof(torch->key), KEY_PREFIX "%s", settings->job);
	connector_start(&torch->connector, kvs->loop, &settings->log, settings->master_addr,
			settings->master_port, on_connected);
}

static void close_torch(struct kvs *kvs)
{
	struct torch *torch = OWNER(kvs, struct torch, kvs);

	connector_stop(&torch->connector);
	store_client_close(&torch->store);
}

static void explain_torch(const struct kvs *kvs, struct error *error)
{
	const struct torch *torch = (const struct torch *)kvs;

	if (torch->store.loop) {
		error_append(error, "rank 0 has left no address in torchrun's store");
		return;
	}
	connector_explain(&torch->connector, error);
	error_append(error, "; if that is not torchrun's port, unset TORCHELASTIC_USE_AGENT_STORE");
}

const struct kvs_class kvs_torchrun = {sizeof(struct torch), ID_PUBLIC,
				       .may_be_stale = true, .open = open_torch,
				       .close = close_torch, .explain = explain_torch};
