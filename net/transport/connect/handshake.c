/* Sends, receives and authenticates the hellos of a handshake. */
#include "net/transport/connect/handshake.h"

#include "runtime/base/standard_files.h"
#include "runtime/base/text.h"

#include <errno.h>
#include <unistd.h>

#define MAGIC 0x6b6e696c2d747574 /* "tut-link", which also shows the byte order */

union control {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(int))];
};

/* The data that a proof signs: the hello, the rank that it is for, and that rank's challenge. */
struct claim {
	struct hello hello;
	uint8_t challenge[16];
	int32_t listener;
	uint32_t from_dialler;
};

static struct claim claim_of(const struct hello *hello, const uint8_t challenge[16], int listener,
			     bool from_dialler)
{
	struct claim claim = {.hello = *hello, .listener = listener, .from_dialler = from_dialler};

	memset(claim.hello.proof, 0, sizeof(claim.hello.proof));
	memcpy(claim.challenge, challenge, sizeof(claim.challenge));
	return claim;
}

int handshake_begin(struct handshake *handshake, struct net *net, int socket, bool local,
		    bool dialler, uint64_t nonce)
{
	int code = local ? socket_check_user(socket, NULL) : 0;

	*handshake = (struct handshake){.net = net,
					.stream = {.fd = socket},
					.local = local,
					.dialler = dialler,
					.nonce = nonce,
					.file = -1};
	return code ? code : auth_random(handshake->challenge, sizeof(handshake->challenge));
}

int handshake_secure(struct handshake *handshake)
{
	const struct net *net = handshake->net;
	struct byte_stream *stream = &handshake->stream;

	if (!stream->tls &&
	    (handshake->local || net->settings.encrypt == TUTTI_ENCRYPT_OFF ||
	     (net_same_machine(net, net->rank,
			       net_rank_of(net, (uint64_t)handshake->received.identity)) &&
	      socket_is_local(stream->fd))))
		return 0;

	int code = stream->tls ? 0 : tls_start(stream, &net->client.secret, true);
	if (!code)
		code = tls_handshake(stream->tls);
	return code == EAGAIN && stream_output(stream) ? ECONNRESET : code;
}

/* The dialler chooses whether to use TLS, since only it knows where the connection leads. Returns
 * EAGAIN until its first byte has come. */
static int follow_dialler(struct handshake *handshake)
{
	uint8_t first = 0;

	if (recv(handshake->stream.fd, &first, 1, MSG_PEEK | MSG_DONTWAIT) < 0)
		return socket_should_retry(errno) ? EAGAIN : ECONNRESET;
	return first == TLS_FIRST_BYTE
		       ? tls_start(&handshake->stream, &handshake->net->client.secret, false)
		       : 0;
}

int handshake_send(struct handshake *handshake, enum answer answer)
{
	const struct net *net = handshake->net;
	struct hello hello = {.magic = MAGIC,
			      .version = PROTOCOL_VERSION,
			      .identity = net_identity(net, net->rank),
			      .nonce = handshake->nonce,
			      .answer = answer,
			      .role = (uint16_t)handshake->role,
			      .rail = (uint16_t)handshake->rail,
			      .resumption = handshake->resumption};
	struct msghdr message = {.msg_iov = &(struct iovec){&hello, sizeof(hello)},
				 .msg_iovlen = 1};
	union control control = {.bytes = {0}};

	memcpy(hello.challenge, handshake->challenge, sizeof(hello.challenge));
	if (handshake->eviction)
		text_copy(hello.eviction, sizeof(hello.eviction), handshake->eviction, REASON_SIZE);
	else if (handshake->local)
		hello.ring = handshake->ring;
	else if (handshake->dialler || answer == ANSWER_WELCOME)
		memcpy(hello.rails, net->rails, sizeof(hello.rails));
	if ((handshake->dialler || answer != ANSWER_NONE) && !handshake->stream.tls) {
		struct claim claim = claim_of(&hello, handshake->received.challenge,
					      handshake->received.identity, handshake->dialler);

		if (!auth_sign(&net->client.secret, &claim, sizeof(claim), hello.proof))
			return ENOMEM;
	}
	if (handshake->local && (handshake->dialler || answer == ANSWER_WELCOME)) {
		control.header.cmsg_len = CMSG_LEN(sizeof(int));
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		memcpy(CMSG_DATA(&control.header), &net->heap.fd, sizeof(int));
		message.msg_control = &control;
		message.msg_controllen = sizeof(control);
	}

	/* A new socket has room for a hello. If it takes less, the dialler starts over. */
	const struct byte_stream *stream = &handshake->stream;
	ssize_t sent = handshake->local ? sendmsg(stream->fd, &message, MSG_NOSIGNAL | MSG_DONTWAIT)
					: stream_send(stream, message.msg_iov, 1);
	return sent < 0 ? errno : sent == sizeof(hello) && !stream_output(stream) ? 0 : EAGAIN;
}

static void close_file(struct handshake *handshake)
{
	if (handshake->file >= 0)
		close(handshake->file);
	handshake->file = -1;
}

static void take_files(struct handshake *handshake, struct msghdr *message)
{
	struct cmsghdr *header = CMSG_FIRSTHDR(message);

	if (!header || header->cmsg_level != SOL_SOCKET || header->cmsg_type != SCM_RIGHTS)
		return;
	for (size_t at = 0; CMSG_LEN(at + sizeof(int)) <= header->cmsg_len; at += sizeof(int)) {
		close_file(handshake);
		memcpy(&handshake->file, CMSG_DATA(header) + at, sizeof(int));
	}
}

static int check_hello(const struct handshake *handshake, bool first)
{
	const struct hello *hello = &handshake->received;
	const struct net *net = handshake->net;
	int32_t own = net_identity(net, net->rank);
	struct claim claim = claim_of(hello, handshake->challenge, own, !handshake->dialler);

	if (hello->magic != MAGIC || hello->version != PROTOCOL_VERSION ||
	    hello->nonce != handshake->nonce || !net_is_identity(net, (uint64_t)hello->identity) ||
	    hello->identity == own || hello->role >= ROLES || hello->rail >= RAILS_MAX)
		return EBADMSG;
	return first || handshake->stream.tls
		       ? 0
		       : auth_check(&net->client.secret, &claim, sizeof(claim), hello->proof);
}

int handshake_receive(struct handshake *handshake, bool first)
{
	union control control = {.bytes = {0}};
	struct iovec rest = {(char *)&handshake->received + handshake->received_size,
			     sizeof(handshake->received) - handshake->received_size};
	struct msghdr message = {.msg_iov = &rest,
				 .msg_iovlen = 1,
				 .msg_control = &control,
				 .msg_controllen = sizeof(control)};
	bool is_undecided = !handshake->local && !handshake->dialler && !handshake->stream.tls &&
			    !handshake->received_size;
	int code = is_undecided ? follow_dialler(handshake) : 0;

	if (code)
		return code;
	if (handshake->local)
		standard_files_reserve();

	ssize_t got = handshake->local ? recvmsg(handshake->stream.fd, &message,
						 MSG_DONTWAIT | MSG_CMSG_CLOEXEC)
				       : stream_receive(&handshake->stream, &rest, 1);
	if (got < 0 && socket_means_silence(errno))
		return ETIMEDOUT;
	if (got < 0 && socket_should_retry(errno))
		/* Retry: a dialler that closed a Unix socket on a welcome would not get another. */
		return EAGAIN;
	if (got <= 0)
		return ECONNRESET;
	if (handshake->local)
		take_files(handshake, &message);
	handshake->received_size += (size_t)got;
	if (handshake->received_size < sizeof(handshake->received))
		return EAGAIN;
	handshake->received_size = 0;
	return check_hello(handshake, first);
}

void handshake_end(struct handshake *handshake)
{
	close_file(handshake);
	tls_stop(&handshake->stream);
}
