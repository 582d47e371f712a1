/* The handshake on a new socket: three hellos in which both ends prove that they hold the job's
 * secret. On a Unix socket each also checks the other's user, and hands over its shared file. */
#ifndef NET_TRANSPORT_CONNECT_HANDSHAKE_H
#define NET_TRANSPORT_CONNECT_HANDSHAKE_H

#include "net/net.h"
#include "net/secret/auth.h"

enum answer {
	ANSWER_NONE,
	ANSWER_WELCOME,
	ANSWER_NO_SHM, /* try TCP */
	ANSWER_LOST,   /* the job counts the dialler as lost */
};

/* The acceptor speaks first, then the dialler, and then the acceptor answers. */
struct hello {
	uint64_t magic;
	uint32_t version; /* the meeting has compared those of ranks, so another is a stranger's */
	int32_t rank;     /* the speaker's */
	uint64_t nonce;   /* from the acceptor's endpoint */
	uint32_t answer;
	uint32_t rail; /* the dialler's: 0 for a new link, or which rail it adds to the open one */
	uint8_t challenge[16];
	uint8_t proof[AUTH_PROOF_SIZE];
	union address rails[RAILS_MAX]; /* in a welcome over TCP: where the acceptor takes each */
};

struct handshake {
	struct net *net;
	int socket;
	bool local, dialler;
	uint32_t rail;
	uint64_t nonce;
	uint8_t challenge[16]; /* ours */
	struct hello heard;
	size_t heard_size;
	int file; /* what came with it, or -1; whoever takes it resets this */
};

enum hearing {
	HEARD_PART,
	HEARD_HELLO,
	HEARD_END,
	HEARD_SILENCE, /* keepalive has given up */
	HEARD_STRANGER
};

/* These return 0 or an errno; EACCES means that the other end belongs to another user. */
int handshake_begin(struct handshake *handshake, struct net *net, int socket, bool local,
		    bool dialler, uint64_t nonce);
/* Every hello but the first has a proof, for the rank that was last heard. */
int handshake_say(struct handshake *handshake, enum answer answer);

/* Reads on. A whole hello has been checked, with its proof unless it is the first. */
enum hearing handshake_hear(struct handshake *handshake, bool first);

/* Closes the file, if nobody took it. */
void handshake_end(struct handshake *handshake);

#endif
