/* Connects OpenSSL to a socket. OpenSSL's own socket BIO could raise SIGPIPE, and would make a
 * system call for each record, so this file has a BIO that collects several records for one send.
 */
#include "net/secret/tls.h"

#include "net/secret/tuning.h"
#include "net/socket/address.h"
#include "runtime/base/memory.h"
#include "runtime/base/span.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdatomic.h>

#define IDENTITY "tutti"
#define KEY_LABEL "tls-psk"
#define SEND_BYTES (128 * KIB)      /* encrypted before each send */
#define READ_AHEAD_BYTES (64 * KIB) /* taken from the socket at once */

struct tls {
	SSL *ssl;
	int fd;
	struct auth_key key;

	char *out; /* encrypted bytes, of which those from `out_at` on have yet to be sent */
	size_t out_at, out_end, out_capacity;
	uint64_t records; /* sent under the present key */

	bool starved;   /* the last read of the socket gave no bytes */
	int read_error; /* its errno, or 0 at the end of the stream */
	uint64_t bytes_read;

	int64_t *spent, working_since;
};

static int bio_write(BIO *bio, const char *bytes, int size)
{
	struct tls *tls = BIO_get_data(bio);
	size_t needed = tls->out_end + (size_t)size;

	if (needed > tls->out_capacity) {
		char *larger = memory_resize(tls->out, needed + needed / 4);

		if (!larger)
			return -1;
		tls->out = larger;
		tls->out_capacity = needed + needed / 4;
	}
	memcpy(tls->out + tls->out_end, bytes, (size_t)size);
	tls->out_end = needed;
	return size;
}

static void start_clock(struct tls *tls)
{
	if (tls->spent)
		tls->working_since = loop_now(NULL);
}

static void stop_clock(struct tls *tls)
{
	if (tls->spent)
		*tls->spent += loop_now(NULL) - tls->working_since;
}

static int bio_read(BIO *bio, char *bytes, int size)
{
	struct tls *tls = BIO_get_data(bio);
	ssize_t got = recv(tls->fd, bytes, (size_t)size, MSG_DONTWAIT);

	tls->starved = got <= 0;
	tls->read_error = got < 0 ? errno : 0;
	BIO_clear_retry_flags(bio);
	if (got <= 0) { /* the caller learns from `read_error` whether the stream has ended */
		BIO_set_retry_read(bio);
		return -1;
	}
	tls->bytes_read += (size_t)got;
	start_clock(tls);
	return (int)got;
}

static long bio_control(BIO *bio, int command, long number, void *pointer)
{
	(void)bio, (void)number, (void)pointer;
	return command == BIO_CTRL_FLUSH;
}

static unsigned server_key(SSL *ssl, const char *identity, unsigned char *key, unsigned capacity)
{
	const struct tls *tls = BIO_get_data(SSL_get_rbio(ssl));

	(void)identity, (void)capacity;
	memcpy(key, tls->key.block, AUTH_PROOF_SIZE);
	return AUTH_PROOF_SIZE;
}

static unsigned client_key(SSL *ssl, const char *hint, char *identity, unsigned identity_capacity,
			   unsigned char *key, unsigned capacity)
{
	(void)hint, (void)identity_capacity;
	memcpy(identity, IDENTITY, sizeof(IDENTITY));
	return server_key(ssl, identity, key, capacity);
}

struct library {
	SSL_CTX *context;
	BIO_METHOD *method;
};

static bool configure(const struct library *library)
{
	SSL_CTX *context = library->context;

	SSL_CTX_set_psk_server_callback(context, server_key);
	SSL_CTX_set_psk_client_callback(context, client_key);
	SSL_CTX_clear_options(context, SSL_OP_ENABLE_MIDDLEBOX_COMPAT | SSL_OP_ALLOW_NO_DHE_KEX);
	SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
	SSL_CTX_set_default_read_buffer_len(context, READ_AHEAD_BYTES);
	/* These keep each side's part of the handshake in one packet. */
	return (SSL_CTX_set1_groups_list(context, "X25519") ||
		SSL_CTX_set1_groups_list(context, "P-256")) &&
	       SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256") &&
	       SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) &&
	       SSL_CTX_set_max_proto_version(context, TLS1_3_VERSION) &&
	       SSL_CTX_set_num_tickets(context, 0) &&
	       BIO_meth_set_write(library->method, bio_write) &&
	       BIO_meth_set_read(library->method, bio_read) &&
	       BIO_meth_set_ctrl(library->method, bio_control);
}

/* It takes milliseconds to make and holds no key, so all worlds share one. NULL on failure. */
static const struct library *library_get(void)
{
	static struct library *_Atomic shared;
	struct library *first = shared;

	if (first)
		return first;

	struct library *made = OPENSSL_malloc(sizeof(*made));
	if (!made)
		return NULL;
	*made = (struct library){SSL_CTX_new(TLS_method()),
				 BIO_meth_new(BIO_TYPE_SOURCE_SINK, IDENTITY)};
	if (made->context && made->method && configure(made) &&
	    atomic_compare_exchange_strong(&shared, &first, made))
		return made;
	SSL_CTX_free(made->context);
	BIO_meth_free(made->method);
	OPENSSL_free(made);
	return first;
}

int tls_start(struct byte_stream *stream, const struct auth_key *secret, bool is_client)
{
	const struct library *library = library_get();
	struct tls *tls = stream->tls = library ? memory_zalloc(1, sizeof(*tls)) : NULL;
	BIO *bio = NULL;

	if (tls) {
		tls->fd = stream->fd;
		tls->key = auth_derive(secret, KEY_LABEL, strlen(KEY_LABEL));
		tls->ssl = tls->key.invalid ? NULL : SSL_new(library->context);
		bio = tls->ssl ? BIO_new(library->method) : NULL;
	}
	if (!bio) {
		tls_stop(stream);
		ERR_clear_error();
		return ENOMEM;
	}
	BIO_set_data(bio, tls);
	BIO_set_init(bio, 1);
	SSL_set_bio(tls->ssl, bio, bio);
	/* No certificate is trusted, so a server that offers one in place of the key is refused. */
	SSL_set_verify(tls->ssl, is_client ? SSL_VERIFY_PEER : SSL_VERIFY_NONE, NULL);
	(is_client ? SSL_set_connect_state : SSL_set_accept_state)(tls->ssl);
	return 0;
}

void tls_stop(struct byte_stream *stream)
{
	if (!stream->tls)
		return;
	SSL_free(stream->tls->ssl);
	memory_free(stream->tls->out);
	memory_free(stream->tls);
	stream->tls = NULL;
}

/* Returns 0 once everything is sent, or an errno. */
static int flush(struct tls *tls)
{
	if (!tls->out_end)
		return 0;

	ssize_t sent = send(tls->fd, tls->out + tls->out_at, tls->out_end - tls->out_at,
			    MSG_NOSIGNAL | MSG_DONTWAIT);
	if (sent < 0)
		return errno;
	tls->out_at += (size_t)sent;
	if (tls->out_at < tls->out_end)
		return EAGAIN;
	tls->out_at = tls->out_end = 0;
	return 0;
}

/* The errno for a call of OpenSSL's that has just failed, or 0 at the end of the stream. */
static int failure_of(const struct tls *tls)
{
	if (SSL_want_read(tls->ssl) && tls->starved)
		return tls->read_error;
	ERR_clear_error(); /* the thread's queue of errors is shared with the application */
	return EBADMSG;
}

/* The client's last message stays in `out`, and shares a packet with its first data. */
int tls_handshake(struct tls *tls)
{
	if (SSL_is_init_finished(tls->ssl) || SSL_do_handshake(tls->ssl) == 1)
		return 0;

	int code = failure_of(tls);
	if (!socket_should_retry(code))
		return code ? code : ECONNRESET;
	code = flush(tls);
	return code && !socket_should_retry(code) ? code : EAGAIN;
}

void tls_begin_bulk(struct tls *tls, int64_t *spent)
{
	SSL_set_read_ahead(tls->ssl, 1);
	tls->spent = spent;
}

bool tls_has_input(const struct tls *tls)
{
	return !tls->starved && SSL_has_pending(tls->ssl);
}

bool tls_is_mid_record(const struct tls *tls)
{
	return tls->starved && SSL_has_pending(tls->ssl);
}

uint64_t tls_bytes_read(const struct tls *tls)
{
	return tls->bytes_read;
}

size_t tls_output(const struct tls *tls)
{
	return tls->out_end - tls->out_at;
}

static bool encrypt(struct tls *tls, const char *bytes, size_t size)
{
	size_t written;

	tls->records += size / TLS_RECORD_BYTES + 1;
	if (tls->records > TLS_RECORDS_PER_KEY) {
		tls->records = 0;
		SSL_key_update(tls->ssl, SSL_KEY_UPDATE_NOT_REQUESTED);
	}
	start_clock(tls);

	bool done = SSL_write_ex(tls->ssl, bytes, size, &written);
	stop_clock(tls);
	return done;
}

/* Bytes count as sent once they are encrypted. An error that follows shows in the next call. */
ssize_t tls_send(struct tls *tls, const struct iovec *parts, size_t count)
{
	bool was_shaking = !SSL_is_init_finished(tls->ssl);
	int code = was_shaking ? tls_handshake(tls) : tls->out_at ? flush(tls) : 0;
	size_t sent = 0;

	for (const struct iovec *part = parts; part < parts + count && !code; part++) {
		for (size_t at = 0, size; at < part->iov_len && !code; at += size) {
			size = MIN(part->iov_len - at, SEND_BYTES);
			if (tls->out_end >= SEND_BYTES && (code = flush(tls)))
				break;
			if (!encrypt(tls, (const char *)part->iov_base + at, size)) {
				ERR_clear_error();
				errno = EBADMSG;
				return -1;
			}
			sent += size;
		}
	}
	errno = code = code ? code : flush(tls);
	return code && !(sent && socket_should_retry(code)) ? -1 : (ssize_t)sent;
}

/* OpenSSL returns one record at a time. This goes on for as long as it holds more. */
ssize_t tls_receive(struct tls *tls, const struct iovec *parts, size_t count)
{
	int code = tls_handshake(tls);
	size_t received = 0;

	if (code) {
		errno = code;
		return -1;
	}
	for (const struct iovec *part = parts; part < parts + count; part++) {
		for (size_t at = 0, size; at < part->iov_len; at += size, received += size) {
			bool has_input = tls_has_input(tls);

			if (received && !has_input)
				return (ssize_t)received;
			if (has_input)
				start_clock(tls);
			if (SSL_read_ex(tls->ssl, (char *)part->iov_base + at, part->iov_len - at,
					&size)) {
				stop_clock(tls);
				continue;
			}
			errno = code = failure_of(tls);
			return code == EBADMSG || (code && !received) ? -1 : (ssize_t)received;
		}
	}
	return (ssize_t)received;
}
