/* The state that rendezvous.c and errors.c share. */
#ifndef NET_BOOTSTRAP_RENDEZVOUS_STATE_H
#define NET_BOOTSTRAP_RENDEZVOUS_STATE_H

#include "net/bootstrap/local_address.h"
#include "net/bootstrap/rendezvous/application.h"
#include "net/bootstrap/rendezvous/exchange.h"
#include "net/bootstrap/rendezvous/server.h"

struct rendezvous {
	struct loop *loop;
	const struct settings *settings;
	struct rendezvous_client *client;
	bool loopback_only;
	struct timer deadline;

	/* With a KVS, rank 0 listens on any port, and its unique id says which. */
	struct kvs *kvs;
	int root_lock; /* holds the lock in a file that has made this process rank 0; else -1 */
	struct credentials credentials;
	uint64_t id_version; /* the protocol version in the unique id that is being tried */

	struct local_address local_address;
	struct connector connector;
	struct store_client store;
	struct timer hello_timer;
	struct address_exchange exchange;
	struct address_entry self;
	bool has_endpoint;

	/* For an elastic job. */
	struct application application;
	int64_t patience;   /* with a store that does not answer */
	int64_t founds_at;  /* from when on rank 0 may help to start a job */
	bool is_redirected; /* the connector does not dial the meeting address */

	/* An error that an earlier round may have caused. It counts only if it lasts. */
	struct error transient;
	struct timer transient_timer;

	struct timer lock_check;
	pid_t lock_holder; /* who had this rank at the last check, or 0 */

	struct rendezvous_server server;
	bool over;
	struct error outcome;
	struct task finish;
};

/* These fill in `error`. `by` describes the program that is using MASTER_PORT. */
void rendezvous_explain_busy_port(const struct rendezvous *r, const char *by, struct error *error);
void rendezvous_explain_fault(const struct rendezvous *r, struct error *error);
void rendezvous_explain_timeout(const struct rendezvous *r, struct error *error);

#endif
