/* The handshake on a new socket: three hellos in which both ends prove that they hold the job's
 * secret. On a Unix socket each also checks the other's user, and passes its shared-memory file. */
#ifndef NET_TRANSPORT_CONNECT_HANDSHAKE_H
#define NET_TRANSPORT_CONNECT_HANDSHAKE_H

#include "net/net.h"
#include "net/secret/auth.h"

enum answer {
	ANSWER_NONE,
	ANSWER_WELCOME,
	ANSWER_NO_SHM, /* the dialler should try TCP */
	ANSWER_LOST,   /* the job counts the dialler as lost */
};

/* The acceptor sends the first hello, the dialler the second, and the acceptor the answer. */
struct hello {
	uint64_t magic;
	uint32_t version; /* bootstrap has compared the ranks', so any other comes from outside */
	int32_t rank;     /* of the sender */
	uint64_t nonce;   /* from the acceptor's endpoint */
	uint32_t answer;
	uint32_t rail; /* from the dialler: 0 for a new link, or the rail to add to the open link */
	uint8_t challenge[16];
	uint8_t proof[AUTH_PROOF_SIZE];
	union address rails[RAILS_MAX]; /* in a TCP welcome: the acceptor's address on each rail */
};

struct handshake {
	struct net *net;
	int socket;
	bool local, dialler;
	uint32_t rail;
	uint64_t nonce;
	uint8_t challenge[16]; /* the one that this end sends */
	struct hello received;
	size_t received_size;
	int file; /* the descriptor that came with the hello, or -1; whoever takes it sets -1 */
};

/* These return 0 or an errno; EACCES means that the other end belongs to another user. */
int handshake_begin(struct handshake *handshake, struct net *net, int socket, bool local,
		    bool dialler, uint64_t nonce);
/* Sends a hello. All but the first carry a proof, made for the sender of `received`. */
int handshake_send(struct handshake *handshake, enum answer answer);

/* Reads more of a hello, and checks a complete one, including its proof unless it is the `first`.
 * Returns 0 for a valid hello, EAGAIN for an incomplete one, EBADMSG for an invalid one, ENOMEM if
 * it could not be checked, and ECONNRESET or ETIMEDOUT once the connection has ended. */
int handshake_receive(struct handshake *handshake, bool first);

/* Closes `file`, unless it has been taken. */
void handshake_end(struct handshake *handshake);

#endif
