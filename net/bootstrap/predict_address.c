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
	struct loop loop;
	struct timer deadline;
	struct connector master;
	struct local_address local_address;
	bool awaits_master, overdue;
};

static void on_master(struct connector *master)
{
	OWNER(master, struct prediction, master)->awaits_master = false;
}

static void on_deadline(struct timer *timer)
{
	OWNER(timer, struct prediction, deadline)->overdue = true;
}

static tutti_status look_up_names(struct prediction *p, struct error *error)
{
	struct loop *loop = &p->loop;

	if (loop_open(loop, TUTTI_LOOP_EPOLL, true, error) != TUTTI_OK)
		return error->status;
	timer_start(loop, &p->deadline, loop_now(loop) + LOOKUP_TIMEOUT, on_deadline);
	local_address_start(&p->local_address, loop, p->settings, NULL);
	p->awaits_master = p->settings->master_addr[0] && !p->settings->kvs;
	if (p->awaits_master)
		connector_look_up(&p->master, loop, &p->settings->log, p->settings->master_addr,
				  on_master);
	slurm_extend_search(&p->master, p->settings);
	while ((p->awaits_master || p->local_address.waiting) && !p->overdue) {
		if (loop_arm(loop))
			loop_block(loop, LOOKUP_TIMEOUT);
		loop_disarm(loop);
		loop_poll_events(loop);
	}

	bool found = !p->awaits_master && !p->local_address.waiting;
	if (!found) {
		error_set(error, TUTTI_TIMEOUT,
			  "%s: ", p->awaits_master ? "MASTER_ADDR" : "TUTTI_ADDRESS");
		connector_explain(p->awaits_master ? &p->master : &p->local_address.name, error);
	}
	connector_stop(&p->master);
	local_address_stop(&p->local_address);
	timer_stop(loop, &p->deadline);
	loop_close(loop);
	return found ? TUTTI_OK : TUTTI_TIMEOUT;
}

/* Leaves `rails` empty if only the meeting can tell. */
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
	if (local_address_choose(&p->local_address, &local, &master, error) != TUTTI_OK)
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
