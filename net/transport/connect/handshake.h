/* The handshake on a new socket: three hellos in which both ends prove that they hold the job's
 * secret. Between hosts, TLS gives that proof and carries the last two hellos. Elsewhere the hellos
 * are signed. On a Unix socket each end also checks the other's user, and passes its shared-memory
 * file. */
#ifndef NET_TRANSPORT_CONNECT_HANDSHAKE_H
#define NET_TRANSPORT_CONNECT_HANDSHAKE_H

#include "net/peer/peer_table.h"
#include "net/secret/tls.h"
#include "net/transport/tcp/tcp_wire.h"

enum answer {
	ANSWER_NONE,
	ANSWER_WELCOME,
	ANSWER_NO_SHM,     /* the dialler should try TCP */
	ANSWER_LOST,       /* the job counts the dialler as lost */
	ANSWER_LOST_ALONE, /* only the acceptor's host does */
	ANSWER_GOODBYE,    /* the acceptor is finalizing, or has heard the dialler's goodbye */
	ANSWER_OUTRANKED,  /* the acceptor is dialling too, and its dial wins */
};

/* What the dialler wants a connection for. */
enum role {
	ROLE_LINK, /* to open the link, or to start a new session of a TCP link */
	ROLE_LIVENESS,
	ROLE_RAIL,
	ROLES
};

/* The acceptor sends the first hello, the dialler the second, and the acceptor the answer. */
struct hello {
	uint64_t magic;
	uint32_t version; /* bootstrap has compared the ranks', so any other comes from outside */
	int32_t identity; /* of the sender: see net/peer/peer_table.h */
	uint64_t nonce;   /* from the acceptor's endpoint */
	uint32_t answer;
	uint16_t role, rail; /* from the dialler */
	uint8_t challenge[16];
	uint8_t proof[AUTH_PROOF_SIZE];
	/* The rest is only in the last two hellos. */
	struct resumption resumption; /* over TCP */
	union {
		union address rails[RAILS_MAX]; /* over TCP: the sender's address on each rail */
		uint32_t ring;                  /* on a Unix socket: see shm_ring_for */
		char eviction[RAILS_MAX * sizeof(union address)]; /* with ANSWER_LOST, or "" */
	};
};

struct handshake {
	struct net *net;
	struct byte_stream stream;
	bool local, dialler;
	uint64_t nonce;
	uint8_t challenge[16]; /* the one that this end sends */

	/* The owner sets these for the hello that it sends. */
	enum role role;
	unsigned rail;
	struct resumption resumption;
	uint32_t ring;
	const char *eviction; /* or NULL */

	struct hello received;
	size_t received_size;
	int file; /* the descriptor that came with the hello, or -1; whoever takes it sets -1 */
};

/* These return 0 or an errno; EACCES means that the other end belongs to another user. */
int handshake_begin(struct handshake *handshake, struct net *net, int socket, bool local,
		    bool dialler, uint64_t nonce);
/* The dialler calls this after the first hello, and again for as long as it returns EAGAIN. It runs
 * the handshake of TLS, if the connection is to have that. */
int handshake_secure(struct handshake *handshake);
/* Sends a hello. All but the first carry a proof, made for the sender of `received`. */
int handshake_send(struct handshake *handshake, enum answer answer);

/* Reads more of a hello, and checks a complete one, including its proof unless it is the `first`.
 * Returns 0 for a valid hello, EAGAIN for an incomplete one, EBADMSG for an invalid one, ENOMEM if
 * it could not be checked, and ECONNRESET or ETIMEDOUT once the connection has ended. */
int handshake_receive(struct handshake *handshake, bool first);

/* Closes `file` and frees the state of TLS, unless they have been taken. */
void handshake_end(struct handshake *handshake);

#endif
