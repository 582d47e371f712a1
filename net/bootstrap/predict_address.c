/* Tells which address init would choose, without a job: the route to rank 0 stands in for the
 * connection. */
#include "net/bootstrap/predict_address.h"

#include "net/bootstrap/launchers/slurm.h"
#include "net/bootstrap/local_address.h"
#include "net/socket/interfaces.h"
#include "runtime/base/text.h"
#include "runtime/base/units.h"

#define LOOKUP_TIMEOUT (2500 * MILLISECOND) /* less than a connector takes to warn */

struct prediction {
	const struct settings *settings;
	struct connector master;
	struct local_address local_address;
};

static tutti_status look_up_names(struct prediction *p, struct error *error)
{
	const struct settings *settings = p->settings;
	struct connector *master = &p->master, *own = &p->local_address.name;
	struct loop loop;

	if (loop_open(&loop, TUTTI_LOOP_EPOLL, true, error) != TUTTI_OK)
		return error->status;

	int64_t deadline = loop_now(&loop) + LOOKUP_TIMEOUT;
	connector_look_up(own, &loop, &settings->log, settings->address, NULL);
	connector_look_up(master, &loop, &settings->log, settings->kvs ? "" : settings->master_addr,
			  NULL);
	slurm_extend_search(master, settings);
	while ((connector_is_resolving(master) || connector_is_resolving(own)) &&
	       loop_now(&loop) < deadline)
		loop_run_once(&loop, deadline);

	const struct connector *late = connector_is_resolving(master) ? master : own;
	bool failed = connector_is_resolving(late);
	if (failed) {
		error_set(error, TUTTI_TIMEOUT,
			  "%s: ", late == master ? "MASTER_ADDR" : "TUTTI_ADDRESS");
		connector_explain(late, error);
	}
	connector_stop(master);
	connector_stop(own);
	loop_close(&loop);
	return failed ? TUTTI_TIMEOUT : TUTTI_OK;
}

/* Leaves `rails` empty if only a real bootstrap can tell. */
static tutti_status choose(struct prediction *p, union address rails[RAILS_MAX],
			   struct error *error)
{
	const struct settings *settings = p->settings;
	const struct address_list *masters = &p->master.addresses;
	union address local = {.v4 = {.sin_family = AF_INET}}, master = local;
	int code = 0;

	if (settings->one_host ? address_parse(&master, "127.0.0.1", 0)
			       : host_is_loopback(settings->master_addr, &master))
		return interfaces_find_rails(&settings->interfaces, &master, rails, error);
	for (size_t i = 0; i < masters->count && (i == 0 || code); i++) {
		master = masters->at[i];
		code = address_route(&master, &local);
	}
	if (code)
		return error_system(error, code, "there is no route to MASTER_ADDR, '%s'",
				    settings->master_addr);
	if (local_address_choose(&p->local_address, settings, &local, &master, error) != TUTTI_OK)
		return error->status;
	if (!masters->count && address_is_wildcard(&p->local_address.advertised))
		return TUTTI_OK;
	return interfaces_find_rails(&settings->interfaces, &p->local_address.advertised, rails,
				     error);
}

tutti_status address_predict(const struct settings *settings, char text[TUTTI_ADDRESS_MAX],
			     struct error *error)
{
	struct text list = {.data = text, .size = TUTTI_ADDRESS_MAX};
	union address rails[RAILS_MAX] = {0};
	struct prediction p = {.settings = settings};

	text[0] = '\0';
	if (look_up_names(&p, error) || choose(&p, rails, error))
		return error->status;
	for (unsigned i = 0; i < RAILS_MAX && rails[i].any.sa_family != AF_UNSPEC; i++)
		text_add(&list, "%s%s", i ? "," : "", address_host_text(&rails[i]).text);
	return TUTTI_OK;
}
