/* Explains why the rendezvous has failed, and what to try. */
#include "net/bootstrap/rendezvous/state.h"
#include "net/wire/version.h"

#include <errno.h>
#include <inttypes.h>

void rendezvous_explain_busy_port(const struct rendezvous *r, const char *by, struct error *error)
{
	error_set(error, TUTTI_SYSTEM,
		  "port %d on %s is already in use by %s; choose another "
		  "MASTER_PORT",
		  r->settings->master_port, r->settings->master_addr, by);
}

static void explain_refusal(const struct rendezvous *r, struct error *error)
{
	const struct settings *settings = r->settings;

	if (settings->rank == 0 && !settings->kvs)
		error_set(error, TUTTI_SYSTEM, "port %d on %s is already in use by a rank 0 that",
			  settings->master_port, settings->master_addr);
	else
		error_set(error, TUTTI_INVALID, "the rank 0 at %s",
			  address_text(&r->connector.addresses.at[r->connector.next]).text);
	secret_explain(&r->credentials, r->store.refusal, error);
}

void rendezvous_explain_fault(const struct rendezvous *r, struct error *error)
{
	const struct settings *settings = r->settings;

	if (r->store.fault == STORE_FOREIGN)
		rendezvous_explain_busy_port(r, "a program that is not Tutti", error);
	else if (r->store.fault == STORE_OTHER_VERSION)
		version_refuse(error, r->store.handshake.server.version, "the rank 0 at %s",
			       address_text(&r->connector.addresses.at[r->connector.next]).text);
	else if (r->store.fault == STORE_REFUSED)
		explain_refusal(r, error);
	else if (r->store.code == ENOMEM)
		error_set(error, TUTTI_NO_MEMORY, "rank %d ran out of memory during init",
			  settings->rank);
	else if (settings->kvs)
		error_set(error, TUTTI_PEER_LOST, "rank 0 (at %s) was lost during init",
			  address_text(&r->exchange.master).text);
	else
		error_set(error, TUTTI_PEER_LOST, "rank 0 (at %s port %d) was lost during init",
			  settings->master_addr, settings->master_port);
}

static void explain_kvs(const struct rendezvous *r, struct error *error)
{
	if (r->connector.loop) {
		error_append(error, "rank 0 never arrived, or is out of reach: ");
		connector_explain(&r->connector, error);
		error_append(error, r->loopback_only
					    ? "; it listens only on loopback, so if it is on "
					      "another host, check its MASTER_ADDR"
					    : "; check TUTTI_IFNAME");
	} else if (r->kvs->class->explain) {
		r->kvs->class->explain(r->kvs, error);
	} else {
		error_append(error, "rank 0's address has not come");
	}
}

void rendezvous_explain_timeout(const struct rendezvous *r, struct error *error)
{
	const struct settings *settings = r->settings;

	error_set(error, TUTTI_TIMEOUT,
		  "init timed out after %" PRId64 " ms: ", settings->timeout_ms);
	if (r->application.state == APPLICATION_WAITING) {
		error_append(error,
			     "the job is running, but has not admitted this process; its ranks "
			     "must call tutti_group_grow or tutti_group_recover");
	} else if (!settings->size && !settings->kvs) {
		error_append(error,
			     "this process has no rank, and has found no running job to join: ");
		connector_explain(&r->connector, error);
	} else if (r->store.admitted && !r->exchange.store) {
		connector_explain(&r->local_address.name, error);
		error_append(error, "; check TUTTI_ADDRESS");
	} else if (r->store.admitted) {
		error_append(error, "rank 0 has stopped answering");
	} else if (settings->kvs) {
		explain_kvs(r, error);
	} else if (r->store.loop) {
		error_append(error,
			     "rank 0 does not answer at %s port %d, which may be in use by "
			     "another program",
			     settings->master_addr, settings->master_port);
	} else {
		if (r->connector.addresses.count && !r->server.store.serving)
			error_append(error, "rank 0 never arrived: ");
		connector_explain(&r->connector, error);
		error_append(error, "; check MASTER_ADDR and MASTER_PORT");
	}
}
