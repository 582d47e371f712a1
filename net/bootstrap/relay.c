/* A relay is a small store with one key. A rank's parent is the rank less its last digit that is
 * not zero, in base RELAY_RADIX, so most ranks read from one that is on their own host or near it.
 */
#include "net/bootstrap/relay.h"

#include "net/bootstrap/tuning.h"

/* What the last digit that is not zero counts in. */
static int last_place(int rank)
{
	int place = 1;

	while (rank / place % RELAY_RADIX == 0)
		place *= RELAY_RADIX;
	return place;
}

int relay_parent(int rank)
{
	return rank ? rank - rank % (last_place(rank) * RELAY_RADIX) : 0;
}

int relay_next_child(int rank, int child, int size)
{
	int next = child + (child == rank ? 1 : last_place(child));

	return next < size && relay_parent(next) == rank ? next : -1;
}

static void on_overdue(struct timer *timer)
{
	struct relay *relay = OWNER(timer, struct relay, timer);

	relay->overdue = true;
	relay->changed(relay);
}

static void start_timer(struct relay *relay)
{
	relay->overdue = false;
	timer_start(relay->loop, &relay->timer, loop_now(relay->loop) + relay->patience,
		    on_overdue);
}

static void on_server_changed(struct store_server *server)
{
	(void)server;
}

int relay_listen(struct relay *relay)
{
	union address address = relay->listener;
	int code = store_server_open_within(&relay->server, relay->loop, &address, relay->ports,
					    &relay->credentials, RELAY_RADIX, on_server_changed);

	relay->serving = code == 0;
	return relay->serving ? address_port(&address) : 0;
}

void relay_serve(struct relay *relay, uint64_t nonce, struct store_bytes roster)
{
	store_server_set_if_missing(&relay->server, (struct store_bytes){&nonce, sizeof(nonce)},
				    roster);
	start_timer(relay);
}

static void on_parent_changed(struct store_client *parent)
{
	struct relay *relay = OWNER(parent, struct relay, parent);

	relay->changed(relay);
}

void relay_fetch(struct relay *relay, const union address *parent, uint64_t nonce)
{
	int fd = socket_connect(parent);

	relay->parents_nonce = nonce;
	relay->asked = relay->waited = false;
	start_timer(relay);
	if (fd >= 0)
		store_client_open(&relay->parent, relay->loop, fd, &relay->credentials,
				  on_parent_changed);
	else
		relay->overdue = true;
}

static void ask(struct relay *relay, enum store_verb verb)
{
	struct store_bytes key = {&relay->parents_nonce, sizeof(relay->parents_nonce)};

	store_post(&relay->parent, (struct store_request){.verb = verb, .key = key});
}

bool relay_fetched(struct relay *relay, struct store_bytes *roster)
{
	struct store_client *parent = &relay->parent;
	uint8_t how;

	if (parent->admitted && !relay->asked) {
		relay->asked = true;
		ask(relay, STORE_WAIT);
	}
	if (relay->asked && !relay->waited && store_take_byte(parent, &how)) {
		relay->waited = true;
		ask(relay, STORE_GET);
	}
	if (relay->waited && store_take_value(parent, roster))
		return true;
	if (!relay->overdue && !parent->fault)
		return false;
	store_client_close(parent);
	*roster = (struct store_bytes){"", 0};
	return true;
}

void relay_close(struct relay *relay)
{
	if (!relay->loop)
		return;
	timer_stop(relay->loop, &relay->timer);
	store_client_close(&relay->parent);
	if (relay->serving)
		store_server_close(&relay->server);
	relay->serving = false;
}
