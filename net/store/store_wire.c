/* Parses and encodes the store's requests, from one table of their fields. */
#include "net/store/store_wire.h"

#include "net/wire/version.h"
#include "runtime/base/list.h"
#include "runtime/base/memory.h"
#include "runtime/base/span.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

enum {
	RECEIVE_STEP = 1024 /* bytes of room, at least, for one read */
};

/* In the order in which they travel. The first three are strings. */
enum request_field {
	KEY = 1 << 0,
	EXPECTED = 1 << 1,
	VALUE = 1 << 2,
	NUMBER = 1 << 3
};

static const struct request_format {
	unsigned fields;
	struct store_bytes constant; /* follows the verb; its data is NULL for an unknown verb */
} formats[STORE_JOIN + 1] = {
	[STORE_VALIDATE] = {0, {&(const uint32_t){STORE_VALIDATE_MAGIC}, sizeof(uint32_t)}},
	[STORE_SET] = {KEY | VALUE, {"", 0}},
	[STORE_COMPARE_SET] = {KEY | EXPECTED | VALUE, {"", 0}},
	[STORE_GET] = {KEY, {"", 0}},
	[STORE_ADD] = {KEY | NUMBER, {"", 0}},
	[STORE_WAIT] = {KEY, {&(const uint64_t){1}, sizeof(uint64_t)}}, /* the number of keys */
	[STORE_APPEND] = {KEY | VALUE, {"", 0}},
	[STORE_CANCEL_WAIT] = {0, {"", 0}},
	[STORE_SET_ON_CLOSE] = {KEY | VALUE, {"", 0}},
	[STORE_SWAP] = {KEY | EXPECTED | VALUE, {"", 0}},
	[STORE_JOIN] = {VALUE, {"", 0}},
};

int store_hello_init(struct store_hello *hello)
{
	memcpy(hello->magic, STORE_MAGIC, sizeof(hello->magic));
	hello->version = PROTOCOL_VERSION;
	return auth_random(hello->nonce, sizeof(hello->nonce));
}

struct secret_exchange *store_handshake_bind(struct store_handshake *handshake)
{
	memcpy(handshake->exchange.client_nonce, handshake->client.nonce, SECRET_NONCE_SIZE);
	memcpy(handshake->exchange.server_nonce, handshake->server.nonce, SECRET_NONCE_SIZE);
	return &handshake->exchange;
}

enum hello_state store_hello_read(struct store_hello *hello, const void *bytes, size_t size)
{
	if (!size)
		return HELLO_INCOMPLETE;
	memcpy(hello, bytes, MIN(size, sizeof(*hello)));
	if (memcmp(hello->magic, STORE_MAGIC, MIN(size, sizeof(hello->magic))) != 0)
		return HELLO_FOREIGN;
	if (size >= offsetof(struct store_hello, nonce) && hello->version != PROTOCOL_VERSION)
		return HELLO_OTHER_VERSION;
	return size < sizeof(*hello) ? HELLO_INCOMPLETE : HELLO_VALID;
}

ssize_t store_parse(const void *data, size_t size, struct store_request *request)
{
	struct store_bytes *strings[] = {&request->key, &request->expected, &request->value};
	const uint8_t *bytes = data;

	if (!size)
		return 0;
	if (bytes[0] >= LENGTH(formats) || !formats[bytes[0]].constant.data)
		return -1;

	const struct request_format *format = &formats[bytes[0]];
	size_t end = 1 + format->constant.size;
	if (size >= end && memcmp(bytes + 1, format->constant.data, format->constant.size) != 0)
		return -1;
	*request = (struct store_request){.verb = bytes[0]};
	for (unsigned i = 0, field = KEY; field <= NUMBER; i++, field <<= 1) {
		uint64_t number; /* the field itself, or the length of a string */

		if (!(format->fields & field))
			continue;
		if (size < end + sizeof(number))
			return 0;
		memcpy(&number, bytes + end, sizeof(number));
		end += sizeof(number);
		if (field == NUMBER) {
			request->number = (int64_t)number;
		} else if (number > (field == KEY ? STORE_KEY_MAX : STORE_FIELD_MAX)) {
			return -1;
		} else {
			*strings[i] = (struct store_bytes){bytes + end, number};
			end += number;
		}
	}
	return size < end ? 0 : (ssize_t)end;
}

bool store_encode(struct store_buffer *buffer, const struct store_request *request)
{
	const struct store_bytes strings[] = {request->key, request->expected, request->value};
	const struct request_format *format = &formats[request->verb];
	bool ok = store_buffer_add(buffer, &(uint8_t){request->verb}, 1) &&
		  store_buffer_add(buffer, format->constant.data, format->constant.size);

	for (size_t i = 0; i < LENGTH(strings); i++)
		if (format->fields & KEY << i)
			ok &= store_buffer_add(buffer, &(uint64_t){strings[i].size},
					       sizeof(uint64_t)) &&
			      store_buffer_add(buffer, strings[i].data, strings[i].size);
	if (format->fields & NUMBER)
		ok &= store_buffer_add(buffer, &request->number, sizeof(request->number));
	return ok;
}

static bool make_room(struct store_buffer *buffer, size_t room)
{
	if (buffer->capacity - buffer->size >= room)
		return true;

	size_t capacity = 2 * buffer->size + room;
	uint8_t *data = memory_resize(buffer->data, capacity);
	if (!data)
		return false;
	buffer->data = data;
	buffer->capacity = capacity;
	return true;
}

bool store_buffer_add(struct store_buffer *buffer, const void *bytes, size_t size)
{
	if (!make_room(buffer, size))
		return false;
	if (size)
		memcpy(buffer->data + buffer->size, bytes, size);
	buffer->size += size;
	return true;
}

int store_buffer_receive(struct store_buffer *buffer, const struct byte_stream *stream,
			 size_t limit)
{
	if (buffer->size >= limit)
		return EMSGSIZE;

	size_t allowed = limit - buffer->size;
	if (!make_room(buffer, allowed < RECEIVE_STEP ? allowed : RECEIVE_STEP))
		return ENOMEM;

	size_t room = buffer->capacity - buffer->size;
	ssize_t got = stream_receive(
		stream, &(struct iovec){buffer->data + buffer->size, MIN(room, allowed)}, 1);
	if (got < 0)
		return errno == EAGAIN || errno == EINTR ? 0 : errno;
	buffer->size += (size_t)got;
	return got ? 0 : ECONNRESET;
}

void store_buffer_drop(struct store_buffer *buffer, size_t size)
{
	buffer->size -= size;
	if (size)
		memmove(buffer->data, buffer->data + size, buffer->size);
}

void store_buffer_free(struct store_buffer *buffer)
{
	memory_free(buffer->data);
	*buffer = (struct store_buffer){0};
}
