/* Listening and accepting. Two ranks may dial each other at once: the lower one then hangs up on
 * the higher, and the higher gives up its own dial when it accepts the lower's. */
#include "net/links/door.h"

#include "net/links/greeting.h"
#include "net/links/link_tcp.h"
#include "net/loss.h"
#include "runtime/tuning.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

struct entrance {
	struct door *door;
	int fd;
	bool local;
	struct watch watch;
	struct timer pause;
};

struct door {
	struct net *net;
	struct entrance entrances[RAILS_MAX + 2]; /* with the Unix socket and the other family */
	size_t entrance_count;
	struct list strangers; /* oldest first */
	size_t stranger_count;
};

static void stranger_free(struct greeting *greeting)
{
	list_remove(&greeting->link);
	greeting->net->door->stranger_count--;
	greeting_free(greeting);
}

static void answer_rail(struct greeting *greeting, struct peer *peer)
{
	struct handshake *handshake = &greeting->handshake;

	if (!tcp_rails(peer->link) || greeting->local)
		return;
	watch_stop(greeting->net->loop, &greeting->watch);
	if (tcp_add_connection(peer->link, handshake->heard.rail, handshake->socket, false))
		socket_close(handshake->socket);
	else if (handshake_say(handshake, ANSWER_WELCOME))
		shutdown(handshake->socket, SHUT_RDWR);
}

static void answer(struct greeting *greeting)
{
	struct net *net = greeting->net;
	struct handshake *handshake = &greeting->handshake;
	struct peer *peer = peer_of(net, handshake->heard.rank);
	struct link *link;

	if (peer && peer->lost)
		handshake_say(handshake, ANSWER_LOST);
	if (!peer || peer->lost)
		return;
	if (handshake->heard.rail) {
		answer_rail(greeting, peer);
		return;
	}
	if (peer->state >= PEER_OPEN || (peer->state == PEER_DIALLING && net->rank < peer->rank))
		return;
	if (greeting_link(greeting, peer->rank, &link)) {
		if (greeting->local)
			handshake_say(handshake, ANSWER_NO_SHM);
		close(handshake->socket);
	} else if (handshake_say(handshake, ANSWER_WELCOME)) {
		link->class->close(link);
	} else {
		peer_open(peer, link);
	}
}

static void on_stranger(struct watch *watch, unsigned events)
{
	struct greeting *greeting = OWNER(watch, struct greeting, watch);
	enum hearing hearing = handshake_hear(&greeting->handshake, false);

	(void)events;
	if (hearing == HEARD_HELLO)
		answer(greeting);
	if (hearing != HEARD_PART)
		stranger_free(greeting);
}

static void on_stranger_silent(struct timer *timer)
{
	stranger_free(OWNER(timer, struct greeting, timer));
}

static void meet_stranger(struct entrance *entrance, int fd)
{
	struct door *door = entrance->door;
	struct net *net = door->net;
	struct greeting *greeting = greeting_new(net, NULL, entrance->local);

	if (!greeting) {
		close(fd);
		return;
	}
	if (door->stranger_count >= STRANGERS_MAX)
		stranger_free(OWNER(door->strangers.next, struct greeting, link));
	list_append(&door->strangers, &greeting->link);
	door->stranger_count++;
	timer_start(net->loop, &greeting->timer, loop_now(net->loop) + STRANGER_TIME,
		    on_stranger_silent);
	if (greeting_attach(greeting, fd, &net->cards[net->rank], on_stranger) ||
	    handshake_say(&greeting->handshake, ANSWER_NONE))
		stranger_free(greeting);
}

static void on_entrance(struct watch *watch, unsigned events);

static void pause_entrance(struct entrance *entrance, void (*resume)(struct timer *))
{
	struct loop *loop = entrance->door->net->loop;

	watch_stop(loop, &entrance->watch);
	timer_start(loop, &entrance->pause, loop_now(loop) + REDIAL_LONGEST, resume);
}

static void resume_entrance(struct timer *timer)
{
	struct entrance *entrance = OWNER(timer, struct entrance, pause);

	if (watch_start(entrance->door->net->loop, &entrance->watch, entrance->fd, POLLIN,
			on_entrance))
		pause_entrance(entrance, resume_entrance);
}

static void on_entrance(struct watch *watch, unsigned events)
{
	struct entrance *entrance = OWNER(watch, struct entrance, watch);
	struct net *net = entrance->door->net;

	(void)events;
	for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
		int fd = socket_accept(entrance->fd);

		if (fd >= 0) {
			meet_stranger(entrance, fd);
		} else if (socket_stays_unaccepted(-fd)) {
			if (net->state == NET_LINKING) /* init needs this link */
				loss_collapse(net, CAUSE_SYSTEM, net->rank, -fd);
			pause_entrance(entrance, resume_entrance);
			return;
		} else {
			return;
		}
	}
}

/* Ranks can pass each other a file if they share a kernel, a network namespace, in which abstract
 * sockets live, and a user. A wrong guess only costs a dial, after which TCP takes over. */
static void identify_host(struct card *card, bool shares_memory)
{
	char boot[64] = "";
	struct stat network = {0}, pids;
	int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
	bool known = fd >= 0 && read(fd, boot, sizeof(boot) - 1) > 0;

	if (fd >= 0)
		close(fd);
	stat("/proc/thread-self/ns/net", &network);
	if (shares_memory)
		card->host = hash_text(hash_mix(network.st_ino, geteuid()),
				       known ? boot : card->hostname) |
			     1;
	if (known && stat("/proc/self/ns/pid", &pids) == 0)
		card->pid_namespace = hash_text(pids.st_ino, boot) | 1;
}

static void add_entrance(struct door *door, int fd, bool local)
{
	door->entrances[door->entrance_count++] =
		(struct entrance){.door = door, .fd = fd, .local = local};
}

static int open_local(struct door *door, struct card *card)
{
	struct net *net = door->net;
	int code = heap_open(&net->heap);
	int fd = code ? -code : local_socket(card, true);

	if (fd < 0) {
		heap_close(&net->heap);
		return -fd;
	}
	add_entrance(door, fd, true);
	return 0;
}

/* Fills in the port. Returns 0 or an errno. */
static int listen_at(struct door *door, union address *address)
{
	struct port_range ports = door->net->settings.ports;
	int fd;

	address_set_port(address, ports.first);
	do
		fd = socket_listen(address);
	while (fd == -EADDRINUSE && address_next_port(address, ports));
	if (fd >= 0)
		add_entrance(door, fd, false);
	return fd < 0 ? -fd : 0;
}

/* Peers that have only one family can then reach a rank that has both. */
static void open_other_family(struct door *door, struct card *card)
{
	union address other;

	if (!address_parse(&other, door->net->settings.address, 0) &&
	    interface_other_family(&card->tcp, &other) && listen_at(door, &other) == 0)
		card->tcp_other = other;
}

/* An address that is listed again shares the socket. */
static tutti_status open_rail(struct door *door, unsigned rail, struct error *error)
{
	union address *rails = door->net->rails;

	for (unsigned earlier = 0; earlier < rail; earlier++)
		if (address_is_same_host(&rails[earlier], &rails[rail])) {
			rails[rail] = rails[earlier];
			return TUTTI_OK;
		}

	int code = listen_at(door, &rails[rail]);
	return code ? settings_blame_ports(&door->net->settings, code, &rails[rail], error)
		    : TUTTI_OK;
}

static tutti_status open_tcp(struct door *door, const union address *local, struct card *card,
			     struct error *error)
{
	struct net *net = door->net;
	const struct interfaces *interfaces = &net->settings.interfaces;

	if (interfaces_find_rails(interfaces, local, net->rails, error) != TUTTI_OK)
		return error->status;
	for (unsigned rail = 0; rail < MAX(interfaces->count, 1); rail++)
		if (open_rail(door, rail, error) != TUTTI_OK)
			return error->status;
	if (interfaces->count > 1 && !address_is_loopback(local))
		net->connected = interfaces_connected(interfaces);
	card->tcp = net->rails[0];
	open_other_family(door, card);
	return TUTTI_OK;
}

tutti_status door_open(struct net *net, const union address *local, struct card *card,
		       struct error *error)
{
	tutti_transport transport = net->settings.transport;
	struct door *door = net->door = memory_zalloc(1, sizeof(*door));
	int code = door ? auth_random(&card->nonce, sizeof(card->nonce)) : ENOMEM;

	if (door) {
		door->net = net;
		list_init(&door->strangers);
	}
	if (code)
		return error_system(error, code, "init failed");
	if (!local)
		return TUTTI_OK;

	code = transport == TUTTI_TRANSPORT_TCP ? 0 : open_local(door, card);
	identify_host(card, transport != TUTTI_TRANSPORT_TCP && !code);
	if (transport == TUTTI_TRANSPORT_SHM && code)
		return error_system(error, code,
				    "TUTTI_TRANSPORT is shm, and there is no shared memory");
	return transport == TUTTI_TRANSPORT_SHM ? TUTTI_OK : open_tcp(door, local, card, error);
}

int door_admit(struct door *door)
{
	int code = 0;

	for (size_t i = 0; i < door->entrance_count && !code; i++) {
		struct entrance *at = &door->entrances[i];

		code = watch_start(door->net->loop, &at->watch, at->fd, POLLIN, on_entrance);
	}
	return code;
}

void door_shut(struct door *door)
{
	if (!door)
		return;
	while (door->entrance_count) {
		struct entrance *at = &door->entrances[--door->entrance_count];

		timer_stop(door->net->loop, &at->pause);
		watch_stop(door->net->loop, &at->watch);
		socket_close(at->fd);
	}
	LIST_EACH(at, &door->strangers)
		stranger_free(OWNER(at, struct greeting, link));
}

void door_free(struct door *door)
{
	door_shut(door);
	memory_free(door);
}
