/* The client's side of the store's handshake, and its queues of requests and replies. */
#include "net/store/store_client.h"

#include "net/socket/address.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

enum {
	INPUT_MAX = STORE_VALUE_MAX + STORE_REQUEST_MAX
};

/* Only the first fault is kept. The owner is told later, from the loop. */
static void fail(struct store_client *client, enum store_fault fault, int code)
{
	if (client->fault)
		return;
	client->fault = fault;
	client->code = code;
	watch_close(client->loop, &client->watch);
	task_schedule(client->loop, &client->flush);
}

static void queued(struct store_client *client, bool had_memory)
{
	if (!had_memory)
		fail(client, STORE_BROKEN, ENOMEM);
	task_schedule(client->loop, &client->flush);
}

void store_post(struct store_client *client, struct store_request request)
{
	size_t start = client->output.size;
	bool encoded = store_encode(&client->output, &request);

	if (encoded && client->lacks_validate)
		client->output.data[start]--;
	queued(client, encoded);
}

static bool take(struct store_client *client, void *out, size_t size)
{
	if (client->input.size - client->taken < size)
		return false;
	memcpy(out, client->input.data + client->taken, size);
	client->taken += size;
	return true;
}

bool store_take_byte(struct store_client *client, uint8_t *byte)
{
	return take(client, byte, sizeof(*byte));
}

bool store_take_number(struct store_client *client, int64_t *number)
{
	return take(client, number, sizeof(*number));
}

bool store_take_value(struct store_client *client, struct store_bytes *value)
{
	uint64_t size;

	if (!take(client, &size, sizeof(size)))
		return false;
	if (size > STORE_VALUE_MAX)
		fail(client, STORE_BROKEN, EMSGSIZE);
	if (size > client->input.size - client->taken) {
		client->taken -= sizeof(size);
		return false;
	}
	*value = (struct store_bytes){client->input.data + client->taken, size};
	client->taken += size;
	return true;
}

static void check_hello(struct store_client *client)
{
	struct store_handshake *handshake = &client->handshake;
	enum hello_state state =
		store_hello_read(&handshake->server, client->input.data, client->input.size);

	if (state == HELLO_FOREIGN || state == HELLO_OTHER_VERSION)
		fail(client, state == HELLO_FOREIGN ? STORE_FOREIGN : STORE_OTHER_VERSION, 0);
	if (state != HELLO_VALID)
		return;
	client->taken = sizeof(handshake->server);
	client->has_hello = true;

	int code =
		secret_identify_peer(client->credentials, client->watch.fd, &handshake->exchange);
	if (code) {
		fail(client, STORE_BROKEN, code);
		return;
	}
	handshake->exchange.is_local = socket_is_local(client->watch.fd);
	secret_ask(client->credentials, store_handshake_bind(handshake));
	queued(client, !handshake->exchange.failed &&
			       store_buffer_add(&client->output, &handshake->exchange.request,
						sizeof(handshake->exchange.request)));
}

/* Returns 0 or an errno. Bytes that follow the reply in the clear must not pass for the server's.
 */
static int secure(struct store_client *client)
{
	if (client->input.size != client->taken)
		return EPROTO;
	return client->handshake.exchange.request.starts_tls
		       ? tls_start(&client->stream, &client->secret, true)
		       : 0;
}

static void check_proof(struct store_client *client)
{
	struct secret_reply reply;

	if (!take(client, &reply, sizeof(reply)))
		return;
	client->refusal = secret_receive(client->credentials, &client->handshake.exchange, &reply,
					 &client->secret);
	client->admitted = !client->refusal;

	int code = client->admitted ? secure(client) : 0;
	if (code)
		fail(client, STORE_BROKEN, code);
	else if (client->admitted)
		store_post(client, (struct store_request){.verb = STORE_VALIDATE});
	else if (client->handshake.exchange.failed)
		fail(client, STORE_BROKEN, ENOMEM);
	else
		fail(client, STORE_REFUSED, 0);
}

/* During the handshake of TLS, the output waits for the server's part and not for room. */
static void send_output(struct store_client *client)
{
	const struct byte_stream *stream = &client->stream;
	ssize_t sent =
		stream_send(stream, &(struct iovec){client->output.data, client->output.size}, 1);

	if (sent < 0 && errno != EAGAIN && errno != EINTR) {
		fail(client, STORE_BROKEN, errno);
		return;
	}
	store_buffer_drop(&client->output, sent < 0 ? 0 : (size_t)sent);
	watch_change(client->loop, &client->watch,
		     (stream->tls ? stream_output(stream) : client->output.size) ? POLLIN | POLLOUT
										 : POLLIN);
}

static void on_flush(struct task *task)
{
	struct store_client *client = OWNER(task, struct store_client, flush);

	if (client->fault)
		client->changed(client);
	else if (client->output.size || stream_output(&client->stream))
		send_output(client);
}

static void on_ready(struct watch *watch, unsigned events)
{
	struct store_client *client = OWNER(watch, struct store_client, watch);

	if (events & POLLOUT || client->output.size)
		task_schedule(client->loop, &client->flush);
	store_buffer_drop(&client->input, client->taken);
	client->taken = 0;

	int code;
	do
		code = store_buffer_receive(&client->input, &client->stream, INPUT_MAX);
	while (!code && stream_has_input(&client->stream));
	if (code)
		fail(client, STORE_BROKEN, code);
	if (!client->fault && !client->has_hello)
		check_hello(client);
	if (!client->fault && client->has_hello && !client->admitted)
		check_proof(client);
	if (!client->fault)
		client->changed(client);
}

void store_client_open(struct store_client *client, struct loop *loop, int fd,
		       struct credentials *credentials, void (*changed)(struct store_client *))
{
	struct store_hello *hello = &client->handshake.client;

	*client = (struct store_client){
		.loop = loop, .credentials = credentials, .changed = changed, .stream = {.fd = fd}};
	task_init(&client->flush, on_flush);

	int code = socket_watch(loop, &client->watch, fd, POLLIN, on_ready);
	if (code || (code = store_hello_init(hello))) {
		fail(client, STORE_BROKEN, code);
		return;
	}
	client->has_hello = client->admitted = !credentials;
	if (credentials)
		queued(client, store_buffer_add(&client->output, hello, sizeof(*hello)));
}

void store_client_close(struct store_client *client)
{
	if (!client->loop)
		return;
	task_cancel(&client->flush);
	watch_close(client->loop, &client->watch);
	tls_stop(&client->stream);
	store_buffer_free(&client->input);
	store_buffer_free(&client->output);
	*client = (struct store_client){0};
}
