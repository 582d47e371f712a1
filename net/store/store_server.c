/* The store's server. A connection that breaks the protocol or exceeds a limit is closed. */
#include "net/store/store_server.h"

#include "runtime/base/memory.h"
#include "runtime/base/span.h"

#include <errno.h>
#include <inttypes.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define HANDSHAKE_BYTES (sizeof(struct store_hello) + sizeof(struct secret_request))
#define SHORTAGE_LIMIT SECOND /* without descriptors or memory, before the owner is told */
#define ACCEPT_PAUSE (20 * MILLISECOND) /* after accept has found no descriptor or memory */

/* Replies refer to a value, so that a large one is not copied for each of its readers. It changes
 * only while the table alone holds it. */
struct store_value {
	size_t references, size;
	uint8_t bytes[];
};

struct store_entry {
	struct store_bytes key;    /* must be first, for tsearch; the bytes follow this struct */
	struct store_value *value; /* NULL while the key is missing */
	struct list waiters;       /* the sessions that wait for the key */
};

typedef enum {
	STEP_TAKEN,
	STEP_BLOCKED, /* until the socket is ready */
	STEP_FAILED
} step_result;

_Static_assert(sizeof(struct store_hello) <= sizeof(struct secret_reply), "a hello fits a head");

static void notify(struct store_server *server)
{
	if (server->changed)
		server->changed(server);
}

/* For both, NULL is an empty value. */
static struct store_bytes value_bytes(const struct store_value *value)
{
	return value ? (struct store_bytes){value->bytes, value->size}
		     : (struct store_bytes){"", 0};
}

static void value_release(struct store_value *value)
{
	if (value && !--value->references)
		memory_free(value);
}

static void free_entry(void *entry)
{
	value_release(((struct store_entry *)entry)->value);
	memory_free(entry);
}

static int compare_keys(const void *left, const void *right)
{
	const struct store_bytes *a = left, *b = right;

	if (a->size != b->size)
		return a->size < b->size ? -1 : 1;
	return memcmp(a->data, b->data, a->size);
}

/* Finds the key's entry, or makes one without a value. An entry lives as long as the server: a
 * store has few keys, most for one rendezvous. Returns NULL at the limit, or when memory has run
 * out. */
static struct store_entry *find_entry(struct store_server *server, struct store_bytes key)
{
	struct store_entry **found = tfind(&key, &server->table, compare_keys);

	if (found)
		return *found;

	size_t bytes = sizeof(struct store_entry) + key.size;
	struct store_entry *entry =
		server->table_bytes + bytes <= STORE_TABLE_MAX ? memory_alloc(bytes) : NULL;
	if (!entry)
		return NULL;
	*entry = (struct store_entry){.key = {memcpy(entry + 1, key.data, key.size), key.size}};
	list_init(&entry->waiters);
	if (!tsearch(entry, &server->table, compare_keys)) {
		memory_free(entry);
		return NULL;
	}
	server->table_bytes += bytes;
	return entry;
}

/* Keeps the first `keep` bytes of the value, puts `bytes` behind them, and wakes the sessions that
 * wait for the key. Returns false at a limit, or when memory has run out. */
static bool store_write(struct store_server *server, struct store_entry *entry, size_t keep,
			struct store_bytes bytes)
{
	struct store_value *old = entry->value;
	size_t size = keep + bytes.size, total = server->table_bytes - value_bytes(old).size + size;
	bool was_missing = !old, shared = old && old->references > 1;

	if (size > STORE_VALUE_MAX || total > STORE_TABLE_MAX)
		return false;

	struct store_value *value = memory_resize(shared ? NULL : old, sizeof(*value) + size);
	if (!value)
		return false;
	if (shared) { /* the old value is left to the replies that still hold it */
		memcpy(value->bytes, old->bytes, keep);
		old->references--;
	}
	*value = (struct store_value){.references = 1, .size = size};
	if (bytes.size)
		memcpy(value->bytes + keep, bytes.data, bytes.size);
	entry->value = value;
	server->table_bytes = total;
	if (was_missing)
		notify(server);
	while (!list_empty(&entry->waiters))
		task_schedule(
			server->loop,
			&OWNER(list_pop(&entry->waiters), struct store_session, waiter)->wake);
	return true;
}

static void reply(struct store_session *session, const void *bytes, size_t size)
{
	memcpy(session->head, bytes, size);
	session->head_size = size;
}

static void reply_value(struct store_session *session, struct store_value *value)
{
	uint64_t size = value_bytes(value).size;

	reply(session, &size, sizeof(size));
	session->value = value;
	if (value)
		value->references++;
}

void *store_session_push(struct store_session *session, size_t size)
{
	struct store_value *value = memory_zalloc(1, sizeof(*value) + size);

	if (!value)
		return NULL;
	*value = (struct store_value){.references = 1, .size = size};
	value_release(session->pushed);
	session->pushed = value;
	task_schedule(session->server->loop, &session->wake);
	return value->bytes;
}

static void end_wait(struct store_session *session, uint8_t how)
{
	list_remove(&session->waiter);
	session->awaited = NULL;
	reply(session, &how, sizeof(how));
}

static step_result send_reply(struct store_session *session)
{
	struct store_bytes value = value_bytes(session->value);
	size_t of_head = session->sent < session->head_size ? session->sent : session->head_size;
	size_t of_value = session->sent - of_head;
	struct iovec parts[] = {
		{session->head + of_head, session->head_size - of_head},
		{(char *)value.data + of_value, value.size - of_value},
	};
	ssize_t sent = stream_send(&session->stream, parts, LENGTH(parts));

	if (sent < 0)
		return errno == EAGAIN || errno == EINTR ? STEP_BLOCKED : STEP_FAILED;
	session->sent += (size_t)sent;
	if (session->sent < session->head_size + value.size || stream_output(&session->stream))
		return STEP_BLOCKED;
	value_release(session->value);
	session->value = NULL;
	session->head_size = session->sent = 0;
	return STEP_TAKEN;
}

static bool compare_set(struct store_session *session, struct store_entry *entry,
			const struct store_request *request)
{
	struct store_bytes held = value_bytes(entry->value);
	uint8_t matches = held.size == request->expected.size &&
			  memcmp(held.data, request->expected.data, held.size) == 0;

	if (matches && !store_write(session->server, entry, 0, request->value))
		return false;
	if (request->verb == STORE_SWAP)
		reply(session, &matches, sizeof(matches));
	else
		reply_value(session, entry->value);
	return true;
}

/* A counter is kept as decimal text, and wraps. Any other value counts as 0. */
static bool add(struct store_session *session, struct store_entry *entry, int64_t amount)
{
	struct store_bytes held = value_bytes(entry->value);
	char text[sizeof("-9223372036854775808")] = "";

	memcpy(text, held.data, held.size < sizeof(text) ? held.size : 0);

	int64_t total = (int64_t)((uint64_t)strtoll(text, NULL, 10) + (uint64_t)amount);
	size_t size = (size_t)snprintf(text, sizeof(text), "%" PRId64, total);
	reply(session, &total, sizeof(total));
	return store_write(session->server, entry, 0, (struct store_bytes){text, size});
}

static bool set_on_close(struct store_session *session, struct store_entry *on_close_entry,
			 struct store_bytes value)
{
	session->on_close_value.size = 0;
	session->on_close_entry = store_buffer_add(&session->on_close_value, value.data, value.size)
					  ? on_close_entry
					  : NULL;
	return session->on_close_entry != NULL;
}

/* False at a limit, or when memory has run out. */
static bool execute_on_key(struct store_session *session, const struct store_request *request)
{
	struct store_server *server = session->server;
	struct store_entry *entry = find_entry(server, request->key);

	if (!entry)
		return false;
	switch (request->verb) {
	case STORE_SET:
		return store_write(server, entry, 0, request->value);
	case STORE_APPEND:
		return store_write(server, entry, value_bytes(entry->value).size, request->value);
	case STORE_COMPARE_SET:
	case STORE_SWAP:
		return compare_set(session, entry, request);
	case STORE_ADD:
		return add(session, entry, request->number);
	case STORE_WAIT:
		session->awaited = entry;
		list_append(&entry->waiters, &session->waiter);
		return true;
	case STORE_SET_ON_CLOSE:
		return set_on_close(session, entry, request->value);
	default:
		reply_value(session, entry->value);
		return true;
	}
}

static step_result serve_request(struct store_session *session)
{
	struct store_request request;
	ssize_t size = store_parse(session->input.data, session->input.size, &request);

	if (size <= 0)
		return size ? STEP_FAILED : STEP_BLOCKED;
	if (request.verb == STORE_VALIDATE) {
		session->validated = true;
	} else if (!session->validated || (request.verb == STORE_WAIT && session->awaited)) {
		return STEP_FAILED;
	} else if (request.verb == STORE_CANCEL_WAIT) {
		end_wait(session, STORE_WAIT_CANCELLED);
	} else if (request.verb == STORE_JOIN) {
		if (!session->server->join)
			reply_value(session, NULL);
		else if (!session->server->join(session, request.value))
			return STEP_FAILED;
	} else if (!execute_on_key(session, &request)) {
		session->server->failure = ENOMEM;
		notify(session->server); /* before STORE_SET_ON_CLOSE blames the client */
		return STEP_FAILED;
	}
	store_buffer_drop(&session->input, (size_t)size);
	return STEP_TAKEN;
}

/* A rank that is dropped for lack of a descriptor comes back, so the owner is told only of a
 * shortage that lasts. `code` is an errno, or 0 after a success. */
static void track_shortage(struct store_server *server, int64_t *since, int code)
{
	int64_t now = loop_now(server->loop);

	*since = code ? MIN(*since, now) : NEVER;
	if (code && now - *since >= SHORTAGE_LIMIT) {
		server->failure = code;
		notify(server);
	}
}

static step_result check_hello(struct store_session *session)
{
	struct store_server *server = session->server;
	struct store_hello *hello = &session->handshake.client;
	enum hello_state state = store_hello_read(hello, session->input.data, session->input.size);

	if (state == HELLO_OTHER_VERSION && server->other_version)
		server->other_version(server, hello->version);
	if (state == HELLO_FOREIGN || state == HELLO_OTHER_VERSION)
		return STEP_FAILED;
	return session->input.size < HANDSHAKE_BYTES ? STEP_BLOCKED : STEP_TAKEN;
}

static step_result check_proof(struct store_session *session)
{
	struct store_server *server = session->server;
	struct secret_exchange *exchange = store_handshake_bind(&session->handshake);
	struct secret_reply answer;

	memcpy(&exchange->request, session->input.data + sizeof(struct store_hello),
	       sizeof(exchange->request));
	store_buffer_drop(&session->input, HANDSHAKE_BYTES);

	int code = secret_identify_peer(server->credentials, session->watch.fd, exchange);
	if (code != ENOTCONN)
		track_shortage(server, &server->identify_failing_since, code);
	if (code)
		return STEP_FAILED;
	secret_answer(server->credentials, exchange, server->secret, &answer);
	if (exchange->failed)
		return STEP_FAILED;
	reply(session, &answer, sizeof(answer));
	if (answer.refusal) {
		send_reply(session);
		if (server->refused)
			server->refused(server, exchange, answer.refusal);
		return STEP_FAILED;
	}
	if (server->client_count >= server->acceptor.limit)
		return STEP_FAILED;
	acceptor_untrack(&session->accepted);
	list_append(&server->clients, &session->link);
	server->client_count++;
	session->admitted = true;
	session->starts_tls = exchange->request.starts_tls;
	return STEP_TAKEN;
}

static step_result start_tls(struct store_session *session)
{
	struct auth_key secret;

	session->starts_tls = false;
	auth_key_init(&secret, session->server->secret, SECRET_SIZE);
	return tls_start(&session->stream, &secret, false) ? STEP_FAILED : STEP_TAKEN;
}

static step_result step(struct store_session *session)
{
	if (session->head_size)
		return send_reply(session);
	if (!session->admitted) {
		step_result result = check_hello(session);

		return result == STEP_TAKEN ? check_proof(session) : result;
	}
	if (session->starts_tls)
		return start_tls(session);
	if (session->pushed) {
		reply_value(session, session->pushed);
		value_release(session->pushed);
		session->pushed = NULL;
		return STEP_TAKEN;
	}
	if (session->awaited && session->awaited->value) {
		end_wait(session, STORE_WAIT_OVER);
		return STEP_TAKEN;
	}
	return serve_request(session);
}

void store_session_close(struct store_session *session)
{
	struct store_server *server = session->server;

	server->client_count -= session->admitted;
	acceptor_untrack(&session->accepted);
	list_remove(&session->link);
	list_remove(&session->waiter);
	task_cancel(&session->wake);
	watch_close(server->loop, &session->watch);
	tls_stop(&session->stream);
	value_release(session->value);
	value_release(session->pushed);
	store_buffer_free(&session->input);
	store_buffer_free(&session->on_close_value);
	memory_free(session);
}

static void end(struct store_session *session)
{
	struct store_server *server = session->server;
	struct store_bytes on_close_value = {session->on_close_value.data,
					     session->on_close_value.size};
	bool admitted = session->admitted;

	if (session->on_close_entry && !session->on_close_entry->value &&
	    !store_write(server, session->on_close_entry, 0, on_close_value))
		server->failure = ENOMEM;
	if (session->owner)
		server->left(session);
	store_session_close(session);
	if (admitted)
		notify(server);
}

static bool receive(struct store_session *session)
{
	return store_buffer_receive(&session->input, &session->stream,
				    session->admitted ? STORE_REQUEST_MAX : HANDSHAKE_BYTES) == 0;
}

static void advance(struct store_session *session)
{
	step_result result;

	do {
		result = step(session);
		if (result == STEP_BLOCKED && !session->head_size &&
		    stream_has_input(&session->stream))
			result = receive(session) ? STEP_TAKEN : STEP_FAILED;
	} while (result == STEP_TAKEN);
	if (result == STEP_FAILED)
		end(session);
	else
		watch_change(session->server->loop, &session->watch,
			     session->head_size || stream_output(&session->stream) ? POLLOUT
										   : POLLIN);
}

static void on_ready(struct watch *watch, unsigned events)
{
	struct store_session *session = OWNER(watch, struct store_session, watch);

	(void)events;
	if (!session->head_size && !receive(session))
		end(session);
	else
		advance(session);
}

static void on_wake(struct task *task)
{
	advance(OWNER(task, struct store_session, wake));
}

void store_session_open(struct store_server *server, int fd)
{
	struct store_session *session = memory_zalloc(1, sizeof(*session));

	if (!session || store_hello_init(&session->handshake.server) ||
	    watch_start(server->loop, &session->watch, fd, POLLIN, on_ready)) {
		memory_free(session);
		close(fd);
		return;
	}
	session->server = server;
	session->stream.fd = fd;
	list_init(&session->link);
	list_init(&session->waiter);
	task_init(&session->wake, on_wake);
	acceptor_track(&server->acceptor, &session->accepted);
	reply(session, &session->handshake.server, sizeof(session->handshake.server));
	advance(session);
}

static void on_accept(struct acceptor *acceptor, int fd, int listener)
{
	struct store_server *server = OWNER(acceptor, struct store_server, acceptor);

	(void)listener;
	server->accept_failing_since = NEVER;
	store_session_open(server, fd);
}

static void on_drop(struct accepted *accepted)
{
	store_session_close(OWNER(accepted, struct store_session, accepted));
}

static void on_paused(struct acceptor *acceptor, int code)
{
	struct store_server *server = OWNER(acceptor, struct store_server, acceptor);

	track_shortage(server, &server->accept_failing_since, code);
}

void store_server_init(struct store_server *server, struct loop *loop,
		       struct credentials *credentials, size_t expected_clients,
		       void (*changed)(struct store_server *))
{
	/* A rank would have authenticated during a pause, and comes back if it is dropped. */
	static const struct acceptor_class class = {on_accept,    on_drop,    on_paused,
						    ACCEPT_PAUSE, .batch = 1, .sheds = true};

	*server = (struct store_server){
		.serving = true,
		.loop = loop,
		.credentials = credentials,
		.changed = changed,
		.accept_failing_since = NEVER,
		.identify_failing_since = NEVER,
	};
	list_init(&server->clients);
	acceptor_init(&server->acceptor, &class, loop, expected_clients + STORE_SPARE_SESSIONS);
}

int store_server_listen(struct store_server *server, int fd)
{
	int code = acceptor_add(&server->acceptor, fd);

	return code ? code : acceptor_start(&server->acceptor);
}

int store_server_open(struct store_server *server, struct loop *loop, union address *address,
		      struct port_range ports, struct credentials *credentials,
		      size_t expected_clients, void (*changed)(struct store_server *))
{
	store_server_init(server, loop, credentials, expected_clients, changed);

	int code = store_server_listen(server, socket_listen_within(address, ports));
	if (code || (code = auth_random(server->secret, sizeof(server->secret))))
		store_server_close(server);
	return code;
}

void store_server_close(struct store_server *server)
{
	if (!server->serving)
		return;
	server->serving = false;
	acceptor_close(&server->acceptor);
	LIST_EACH(at, &server->clients)
		store_session_close(OWNER(at, struct store_session, link));
	tdestroy(server->table, free_entry);
}

struct store_bytes store_server_get(struct store_server *server, struct store_bytes key)
{
	const struct store_entry *entry = find_entry(server, key);

	return value_bytes(entry ? entry->value : NULL);
}

void store_server_set_if_missing(struct store_server *server, struct store_bytes key,
				 struct store_bytes value)
{
	struct store_entry *entry = find_entry(server, key);

	if (!entry || (!entry->value && !store_write(server, entry, 0, value)))
		server->failure = ENOMEM;
}
