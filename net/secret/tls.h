/* TLS 1.3 on a non-blocking socket, with a key that is derived from the job's secret as the
 * pre-shared key. There are no certificates, and an ephemeral key exchange gives forward secrecy.
 *
 * A stream is a socket with or without TLS, so its users need not tell the two apart. */
#ifndef NET_SECRET_TLS_H
#define NET_SECRET_TLS_H

#include "net/secret/auth.h"

#include <sys/socket.h>

enum {
	TLS_RECORD_BYTES = 16384, /* the most data in a record */
	TLS_FIRST_BYTE = 22       /* that a client sends: the type of a handshake record */
};

struct byte_stream {
	int fd;
	struct tls *tls; /* NULL while the bytes travel in the clear */
};

/* Starts TLS as the client or the server. Returns 0, or ENOMEM if OpenSSL fails. */
int tls_start(struct byte_stream *stream, const struct auth_key *secret, bool is_client);

/* Frees the state of TLS, if there is any, and leaves the socket open. */
void tls_stop(struct byte_stream *stream);

/* Advances the handshake, as sending and receiving also do. Returns 0 once it is complete, EAGAIN
 * while it waits for the other side, or another errno. */
int tls_handshake(struct tls *tls);

/* Prepares for bulk data. From now on a receive may take more from the socket than it returns, and
 * the nanoseconds that the cipher takes are added to `*spent`. */
void tls_begin_bulk(struct tls *tls, int64_t *spent);

/* Whether a receive may return bytes although the socket is not readable. */
bool tls_has_input(const struct tls *tls);

/* Whether the last receive has stopped in the middle of a record. */
bool tls_is_mid_record(const struct tls *tls);
/* How many bytes have been read from the socket. */
uint64_t tls_bytes_read(const struct tls *tls);

/* How many encrypted bytes still wait for room in the socket. Any send passes them on. */
size_t tls_output(const struct tls *tls);

ssize_t tls_send(struct tls *tls, const struct iovec *parts, size_t count);
ssize_t tls_receive(struct tls *tls, const struct iovec *parts, size_t count);

static inline bool stream_has_input(const struct byte_stream *stream)
{
	return stream->tls && tls_has_input(stream->tls);
}

static inline size_t stream_output(const struct byte_stream *stream)
{
	return stream->tls ? tls_output(stream->tls) : 0;
}

/* These two return what sendmsg and recvmsg would, and never block or raise SIGPIPE. Bytes that
 * were changed on their way give the errno EBADMSG. */

static inline ssize_t stream_send(const struct byte_stream *stream, struct iovec *parts,
				  size_t count)
{
	int flags = MSG_NOSIGNAL | MSG_DONTWAIT;

	if (stream->tls)
		return tls_send(stream->tls, parts, count);
	if (count == 1)
		return send(stream->fd, parts->iov_base, parts->iov_len, flags);
	return sendmsg(stream->fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = count}, flags);
}

static inline ssize_t stream_receive(const struct byte_stream *stream, struct iovec *parts,
				     size_t count)
{
	if (stream->tls)
		return tls_receive(stream->tls, parts, count);
	if (count == 1)
		return recv(stream->fd, parts->iov_base, parts->iov_len, MSG_DONTWAIT);
	return recvmsg(stream->fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = count},
		       MSG_DONTWAIT);
}

#endif
