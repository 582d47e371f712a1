/* What the parts of a rendezvous share. */
#ifndef NET_BOOTSTRAP_RENDEZVOUS_STATE_H
#define NET_BOOTSTRAP_RENDEZVOUS_STATE_H

#include "net/bootstrap/board.h"
#include "net/bootstrap/home.h"
#include "net/bootstrap/meeting.h"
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
	struct credentials credentials;
	uint64_t notice_version; /* of the notice that it follows */

	struct home home;
	struct connector connector;
	struct store_client store;
	struct timer silence;
	struct meeting meeting;
	struct relay relay;
	struct arrival self;
	bool has_endpoint;

	/* Something that an earlier round may be the cause of, and that may therefore pass. */
	struct error obstacle;
	struct timer patience;

	struct timer lock_check;
	pid_t lock_holder; /* who had this rank at the last check, or 0 */

	bool serving;
	struct store_server server;
	struct timer listen_again, linger;
	bool awaits_latecomers, warned_of_version;
	struct error refusal; /* why rank 0 has last turned a process away */
	/* A refused process that has seemed to be a rank of this job. */
	struct {
		struct timer grace;
		struct error error;
		int rank;
		size_t clients; /* that rank 0 had then */
	} missed;

	bool over;
	struct error outcome;
	struct task finish;
};

/* rendezvous.c */

/* Ends the meeting. With TUTTI_OK, that holds the endpoints. */
void rendezvous_conclude(struct rendezvous *r, const struct error *outcome);
/* The obstacle becomes the outcome, unless it is cleared soon. */
void rendezvous_meet_obstacle(struct rendezvous *r, const struct error *obstacle);
void rendezvous_clear_obstacle(struct rendezvous *r);

/* rendezvous_serve.c */

/* At MASTER_PORT. While that is taken, rank 0 keeps trying, and goes on as a client, which shows
 * whether there is another rank 0. */
void rendezvous_serve_at_port(struct rendezvous *r);
/* At a free port, for a board. */
void rendezvous_serve_anywhere(struct rendezvous *r, struct board_offer *offer);
/* On any rank, once there is an outcome: schedules `finish` for when nobody needs this rank. */
void rendezvous_wind_down(struct rendezvous *r);
void rendezvous_stop_serving(struct rendezvous *r);

/* rendezvous_errors.c: each fills in the error. `by` is who has the port. */
void rendezvous_blame_port(const struct rendezvous *r, const char *by, struct error *error);
void rendezvous_explain_fault(const struct rendezvous *r, struct error *error);
void rendezvous_explain_timeout(const struct rendezvous *r, struct error *error);
/* On rank 0, appends to a timeout what may have kept the missing ranks out. */
void rendezvous_explain_absence(const struct rendezvous *r, struct error *error);

#endif
