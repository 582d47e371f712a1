/* What rendezvous.c, which runs a rendezvous, shares with rendezvous_errors.c, which only reads. */
#ifndef NET_RENDEZVOUS_STATE_H
#define NET_RENDEZVOUS_STATE_H

#include "net/rendezvous/board.h"
#include "net/rendezvous/home.h"
#include "net/rendezvous/meeting.h"
#include "net/store/store_server.h"

struct rendezvous {
	struct loop *loop;
	const struct settings *settings;
	struct rendezvous_client *client;
	bool loopback_only;
	struct timer deadline;

	/* With a board, rank 0 takes any port, and its notice says which. */
	struct board *board;
	int lead; /* holds the lock in a file that has made this process rank 0; else -1 */
	struct auth_key key;

	struct home home;
	struct connector connector;
	struct store_client store;
	struct timer silence;
	struct meeting meeting;
	struct relay relay;
	struct arrival self;
	bool has_card;

	/* Something that an earlier round may be the cause of, and that may therefore pass. */
	struct error obstacle;
	struct timer patience;

	bool serving;
	struct store_server server;
	struct timer listen_again, linger;
	bool awaits_latecomers;

	bool over;
	struct error outcome;
	struct task finish;
};

/* Each fills in the error. `by` is who has the port. */
void rendezvous_blame_port(const struct rendezvous *r, const char *by, struct error *error);
void rendezvous_explain_fault(const struct rendezvous *r, struct error *error);
void rendezvous_explain_timeout(const struct rendezvous *r, struct error *error);

#endif
