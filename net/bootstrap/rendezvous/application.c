/* Sends a request to join, and reads the replies. */
#include "net/bootstrap/rendezvous/application.h"

#include "net/bootstrap/rendezvous/exchange.h"
#include "runtime/base/table.h"

#include <sys/param.h>

static void post(struct application *application, struct store_client *store)
{
	struct store_bytes request = {&application->request, sizeof(application->request)};

	application->was_answered = false;
	store_post(store, (struct store_request){.verb = STORE_JOIN, .value = request});
}

/* The job may have admitted an earlier request whose welcome never came. So each has a new
 * identity, and tells the job not to wait for the last one. Returns 0 or an errno. */
static int make_request(struct join_request *request, int fd, const struct settings *settings,
			const struct endpoint *own)
{
	union address local, remote;
	uint32_t random = 0;
	int code = auth_random(&random, sizeof(random));

	*request = (struct join_request){
		.self = {*own, .identity = (int32_t)(WORLD_SIZE_MAX +
						     random % (INT32_MAX - WORLD_SIZE_MAX))},
		.former = request->self.identity ? request->self.identity : NO_IDENTITY,
		.has_rank = settings->size > 0,
		.meeting = hash_text(0, settings->master_addr)};
	if (address_is_wildcard(&own->tcp) && !socket_is_local(fd) &&
	    socket_ends(fd, &local, &remote) == 0)
		endpoint_set_host(&request->self.endpoint, local);
	return code;
}

static enum application_state read_reply(struct application *application, int fd,
					 struct store_bytes reply, struct error *error)
{
	union address local, sponsor;
	uint32_t status = TUTTI_INVALID;

	if (!reply.size)
		return APPLICATION_NO_JOB;
	memcpy(&status, reply.data, MIN(reply.size, sizeof(status)));
	if (status == TUTTI_PENDING && reply.size == sizeof(application->receipt)) {
		memcpy(&application->receipt, reply.data, reply.size);
		return APPLICATION_WAITING;
	}
	if (status != TUTTI_OK)
		outcome_decode(reply, error);
	else if (socket_ends(fd, &local, &sponsor) == 0)
		application->welcome =
			welcome_read(reply, application->request.self.identity, &sponsor, error);
	else /* the connection has broken, as the owner is about to learn */
		return APPLICATION_WAITING;
	return APPLICATION_OVER;
}

void application_run(struct application *application, struct store_client *store,
		     const struct settings *settings, const struct endpoint *own,
		     struct error *error)
{
	struct store_bytes reply;

	if (store->fault)
		return;
	if (application->state == APPLICATION_UNSENT) {
		int code = make_request(&application->request, store->watch.fd, settings, own);

		application->state = code ? APPLICATION_OVER : APPLICATION_SENT;
		if (code)
			error_system(error, code, "init failed");
		else
			post(application, store);
	}
	while ((application->state == APPLICATION_SENT ||
		application->state == APPLICATION_WAITING) &&
	       store_take_value(store, &reply)) {
		application->was_answered = true;
		application->state = read_reply(application, store->watch.fd, reply, error);
	}
}

bool application_repeat(struct application *application, struct store_client *store)
{
	if (application->state != APPLICATION_WAITING || !application->was_answered)
		return false;
	post(application, store);
	return true;
}

bool application_take_other(struct application *application, union address *member)
{
	union address *others = application->receipt.others;

	for (size_t i = 0; i < LENGTH(application->receipt.others); i++) {
		*member = others[i];
		others[i].any.sa_family = AF_UNSPEC;
		if (member->any.sa_family != AF_UNSPEC && address_is_of_known_kind(member))
			return true;
	}
	return false;
}

void application_reset(struct application *application)
{
	struct join_request *request = &application->request;

	if (application->state == APPLICATION_NO_JOB) /* no job has seen this identity */
		request->self.identity = MAX(request->former, 0);
	application->state = APPLICATION_UNSENT;
}
