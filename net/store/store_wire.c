/* Parses and encodes the store's requests, from one table of their fields. */
#include "net/store/store_wire.h"

#include "net/wire/version.h"
#include "runtime/base/memory.h"
#include "runtime/base/span.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

enum {
	RECEIVE_STEP = 1024 /* bytes of room, at least, for one read */
};

/* In the order in which they travel. */
enum request_field {
	KNOWN = 1 << 0, /* no field: it tells a request without fields from an unknown one */
	MAGIC = 1 << 1,
	KEY_COUNT = 1 << 2,
	KEY = 1 << 3,
	EXPECTED = 1 << 4,
	VALUE = 1 << 5,
	NUMBER = 1 << 6
};

static const uint8_t fields_of[UINT8_MAX + 1] = {
	[STORE_VALIDATE] = MAGIC,
	[STORE_SET] = KEY | VALUE,
	[STORE_COMPARE_SET] = KEY | EXPECTED | VALUE,
	[STORE_GET] = KEY,
	[STORE_ADD] = KEY | NUMBER,
	[STORE_WAIT] = KEY_COUNT | KEY,
	[STORE_APPEND] = KEY | VALUE,
	[STORE_CANCEL_WAIT] = KNOWN,
	[STORE_SET_ON_CLOSE] = KEY | VALUE,
	[STORE_SWAP] = KEY | EXPECTED | VALUE,
};

static const uint32_t validate_magic = STORE_VALIDATE_MAGIC;
static const uint64_t one_key = 1;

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

/* Once it is incomplete or invalid, further reads do nothing. */
struct request_reader {
	const uint8_t *at;
	size_t left;
	bool incomplete, invalid;
};

static const void *take(struct request_reader *reader, size_t size)
{
	if (reader->invalid)
		return NULL;
	reader->incomplete |= size > reader->left;
	if (reader->incomplete)
		return NULL;
	reader->at += size;
	reader->left -= size;
	return reader->at - size;
}

static void take_constant(struct request_reader *reader, const void *constant, size_t size)
{
	const void *bytes = take(reader, size);

	reader->invalid |= bytes && memcmp(bytes, constant, size) != 0;
}

static uint64_t take_number(struct request_reader *reader)
{
	uint64_t number = 0;
	const void *bytes = take(reader, sizeof(number));

	if (bytes)
		memcpy(&number, bytes, sizeof(number));
	return number;
}

static struct store_bytes take_string(struct request_reader *reader, size_t limit)
{
	uint64_t size = take_number(reader);

	reader->invalid |= size > limit;
	return (struct store_bytes){take(reader, size), size};
}

ssize_t store_parse(const void *bytes, size_t size, struct store_request *request)
{
	struct request_reader reader = {.at = bytes, .left = size};
	const uint8_t *verb = take(&reader, 1);

	if (!verb)
		return 0;

	unsigned fields = fields_of[*verb];
	*request = (struct store_request){.verb = *verb};
	if (fields & MAGIC)
		take_constant(&reader, &validate_magic, sizeof(validate_magic));
	if (fields & KEY_COUNT)
		take_constant(&reader, &one_key, sizeof(one_key));
	if (fields & KEY)
		request->key = take_string(&reader, STORE_KEY_MAX);
	if (fields & EXPECTED)
		request->expected = take_string(&reader, STORE_FIELD_MAX);
	if (fields & VALUE)
		request->value = take_string(&reader, STORE_FIELD_MAX);
	if (fields & NUMBER)
		request->number = (int64_t)take_number(&reader);
	if (!fields || reader.invalid)
		return -1;
	return reader.incomplete ? 0 : (ssize_t)(size - reader.left);
}

static bool add_string(struct store_buffer *buffer, struct store_bytes string)
{
	uint64_t size = string.size;

	return store_buffer_add(buffer, &size, sizeof(size)) &&
	       store_buffer_add(buffer, string.data, string.size);
}

bool store_encode(struct store_buffer *buffer, const struct store_request *request)
{
	uint8_t verb = request->verb;
	unsigned fields = fields_of[verb];
	bool ok = store_buffer_add(buffer, &verb, sizeof(verb));

	if (fields & MAGIC)
		ok &= store_buffer_add(buffer, &validate_magic, sizeof(validate_magic));
	if (fields & KEY_COUNT)
		ok &= store_buffer_add(buffer, &one_key, sizeof(one_key));
	if (fields & KEY)
		ok &= add_string(buffer, request->key);
	if (fields & EXPECTED)
		ok &= add_string(buffer, request->expected);
	if (fields & VALUE)
		ok &= add_string(buffer, request->value);
	if (fields & NUMBER)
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

int store_buffer_receive(struct store_buffer *buffer, int fd, size_t limit)
{
	if (buffer->size >= limit)
		return EMSGSIZE;

	size_t allowed = limit - buffer->size;
	if (!make_room(buffer, allowed < RECEIVE_STEP ? allowed : RECEIVE_STEP))
		return ENOMEM;

	size_t room = buffer->capacity - buffer->size;
	ssize_t got = recv(fd, buffer->data + buffer->size, room < allowed ? room : allowed, 0);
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
