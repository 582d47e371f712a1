/* A newcomer's side of admission. Every process of an elastic job begins with it, since that is how
 * it learns whether the job is running. */
#ifndef NET_BOOTSTRAP_RENDEZVOUS_APPLICATION_H
#define NET_BOOTSTRAP_RENDEZVOUS_APPLICATION_H

#include "net/bootstrap/rendezvous/welcome.h"
#include "net/store/store_client.h"

enum application_state {
	APPLICATION_UNSENT,
	APPLICATION_SENT,
	APPLICATION_NO_JOB, /* the store is that of a job which is starting */
	APPLICATION_WAITING,
	APPLICATION_OVER /* with `welcome`, or else with an error */
};

/* All zero is one that has not begun. */
struct application {
	enum application_state state;
	struct join_request request;
	bool was_answered;       /* since the request was last sent */
	struct receipt receipt;  /* the last one */
	struct welcome *welcome; /* for the owner to free */
};

/* Call it whenever the store, which has admitted this process, has changed. */
void application_run(struct application *application, struct store_client *store,
		     const struct settings *settings, const struct endpoint *own,
		     struct error *error);

/* Sends the request again, unless the last one is unanswered. Returns false in that case. */
bool application_repeat(struct application *application, struct store_client *store);

/* Gives the next address from the last receipt, or returns false if all have been tried. */
bool application_take_other(struct application *application, union address *member);

/* Prepares for another connection. */
void application_reset(struct application *application);

#endif
