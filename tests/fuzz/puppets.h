/* A real rank, SUBJECT, whose peers are puppets: sockets and files in the target's hands. */
#ifndef TESTS_FUZZ_PUPPETS_H
#define TESTS_FUZZ_PUPPETS_H

#include "net/transport/tcp/tcp_link.h"
#include "tests/fuzz/acts.h"
#include "tests/fuzz/input.h"

enum {
	PUPPETS_MAX = 6,
	PUPPET_FILE_BYTES = 8 << 20,
};

struct fixture {
	tutti_group *world;
	struct net *net;
	struct puppet {
		int socket, file; /* -1 unless it has a link, and one over shared memory */
		int liveness;     /* of a TCP link */
		bool stalled;
	} puppets[PUPPETS_MAX];
};

/* A memfd, as a rank would hand it over. */
int puppet_file(size_t bytes, bool sealed);

/* Starts a session of the puppet's TCP link on a new socket. */
void puppet_resume(struct puppet *puppet, struct tcp_link *link, const struct resumption *theirs);

/* Runs tutti_init without a rendezvous. Links to the subject's neighbours are open afterwards. */
void fixture_open(struct fixture *fixture, int size, tutti_transport transport);
void fixture_close(struct fixture *fixture);

/* Plays the input on a fixture of ACT_RANKS. `speak` makes a puppet's move of MOVE_SAY or
 * MOVE_STALL, and `listen` has it take what the subject has sent. */
void fixture_play(struct input *input, tutti_transport transport,
		  void (*speak)(struct fixture *, int rank, const struct input *),
		  void (*listen)(struct fixture *, int rank));

#endif
