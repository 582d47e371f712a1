/* Listening, accepting and dialling. Two ranks may dial each other at once: the lower one then
 * hangs up on the higher, and the higher gives up its own dial when it accepts the lower's. A
 * dialler that is hung up on tries again, and only a refused connection means that the peer is
 * gone. */
#include "net/door.h"

#include "net/channel.h"
#include "net/handshake.h"
#include "net/link_shm.h"
#include "net/link_tcp.h"
#include "net/loss.h"
#include "runtime/fork.h"
#include "runtime/tuning.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

struct entrance {
	struct door *door;
	int fd; /* -1 if there is none */
	bool local;
	struct watch watch;
	struct timer pause;
};

struct door {
	struct net *net;
	struct entrance entrances[2];
	struct list strangers; /* oldest first */
	size_t stranger_count;
};

/* A socket on its way to being a link. */
struct greeting {
	struct net *net;
	struct peer *peer; /* whom we dial; NULL for a stranger who has dialled us */
	struct list link;
	struct watch watch;
	struct timer timer;
	struct handshake handshake;
	enum {
		CONNECTING,
		CHALLENGED,
		ANSWERED
	} awaits;
	bool local;
	int64_t backoff;
	int64_t silent_at; /* when a host that has not answered any attempt is lost; else 0 */
};

static socklen_t local_address(struct sockaddr_un *address, const struct card *card)
{
	*address = (struct sockaddr_un){.sun_family = AF_UNIX}; /* abstract: no file is made */

	int length = snprintf(address->sun_path + 1, sizeof(address->sun_path) - 1,
			      "tutti-link-%016llx", (unsigned long long)card->nonce);
	return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

/* Returns a descriptor, or minus an errno. */
static int local_socket(const struct card *card, bool listens)
{
	struct sockaddr_un address;
	socklen_t size = local_address(&address, card);
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return -errno;
	if (listens ? bind(fd, (struct sockaddr *)&address, size) == 0 && listen(fd, SOMAXCONN) == 0
		    : connect(fd, (struct sockaddr *)&address, size) == 0)
		return fd;

	int code = errno;
	close(fd);
	return -code;
}

static void drop_socket(struct greeting *greeting)
{
	timer_stop(greeting->net->loop, &greeting->timer);
	watch_close(greeting->net->loop, &greeting->watch);
	handshake_end(&greeting->handshake);
}

static void greeting_free(struct greeting *greeting)
{
	drop_socket(greeting);
	if (greeting->peer) {
		greeting->peer->dial = NULL;
	} else {
		list_remove(&greeting->link);
		greeting->net->door->stranger_count--;
	}
	memory_free(greeting);
}

static struct greeting *greeting_new(struct net *net, struct peer *peer, bool local)
{
	struct greeting *greeting = memory_zalloc(1, sizeof(*greeting));

	if (greeting) {
		greeting->net = net;
		greeting->peer = peer;
		greeting->local = local;
		greeting->handshake.file = -1;
	}
	return greeting;
}

/* Closes the descriptor if it fails. */
static int greeting_attach(struct greeting *greeting, int fd, const struct card *acceptor,
			   void (*ready)(struct watch *, unsigned))
{
	bool dialler = greeting->peer;
	int code = handshake_begin(&greeting->handshake, greeting->net, fd, greeting->local,
				   dialler, acceptor->nonce);

	fork_withhold(fd);
	if (!code)
		code = watch_start(greeting->net->loop, &greeting->watch, fd,
				   dialler && !greeting->local ? POLLOUT : POLLIN, ready);
	if (code)
		close(fd);
	return code;
}

/* On success the link has the socket, and on failure the greeting keeps it, unwatched. */
static int make_link(struct greeting *greeting, int rank, struct link **link)
{
	struct handshake *handshake = &greeting->handshake;

	watch_stop(greeting->net->loop, &greeting->watch);
	if (!greeting->local)
		return tcp_link(greeting->net, handshake->socket, link);

	int code = handshake->file < 0 ? EMFILE
				       : shm_link(greeting->net, rank, handshake->socket,
						  handshake->file, link);
	if (!code)
		handshake->file = -1;
	return code;
}

/* Accepting. */

static void answer(struct greeting *greeting)
{
	struct net *net = greeting->net;
	struct handshake *handshake = &greeting->handshake;
	struct peer *peer = peer_of(net, handshake->heard.rank);
	struct link *link;

	if (peer && peer->lost)
		handshake_say(handshake, ANSWER_LOST);
	if (!peer || peer->lost || peer->state >= PEER_OPEN ||
	    (peer->state == PEER_DIALLING && net->rank < peer->rank))
		return;
	if (make_link(greeting, peer->rank, &link)) {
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
		greeting_free(greeting);
}

static void on_stranger_silent(struct timer *timer)
{
	greeting_free(OWNER(timer, struct greeting, timer));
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
		greeting_free(OWNER(door->strangers.next, struct greeting, link));
	list_append(&door->strangers, &greeting->link);
	door->stranger_count++;
	timer_start(net->loop, &greeting->timer, loop_now(net->loop) + STRANGER_TIME,
		    on_stranger_silent);
	if (greeting_attach(greeting, fd, &net->cards[net->rank], on_stranger) ||
	    handshake_say(&greeting->handshake, ANSWER_NONE))
		greeting_free(greeting);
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
		} else if (fd == -EMFILE || fd == -ENFILE || fd == -ENOMEM || fd == -ENOBUFS) {
			if (net->state == NET_LINKING) /* init needs this link */
				loss_collapse(net, CAUSE_SYSTEM, net->rank, -fd);
			pause_entrance(entrance,
				       resume_entrance); /* the connection stays readable */
			return;
		} else {
			return;
		}
	}
}

/* Dialling. */

static void dial(struct timer *timer);

static void redial(struct greeting *greeting)
{
	struct loop *loop = greeting->net->loop;

	drop_socket(greeting);
	timer_start(loop, &greeting->timer, loop_now(loop) + greeting->backoff, dial);
	greeting->backoff = MIN(greeting->backoff * 2 + REDIAL_SHORTEST, REDIAL_LONGEST);
}

static bool try_tcp(struct greeting *greeting)
{
	const struct card *cards = greeting->net->cards;

	if (!greeting->local || cards[greeting->peer->rank].tcp.any.sa_family == AF_UNSPEC ||
	    cards[greeting->net->rank].tcp.any.sa_family == AF_UNSPEC)
		return false;
	greeting->local = false;
	greeting->backoff = 0;
	redial(greeting);
	return true;
}

static bool means_silence(int code)
{
	return code == ETIMEDOUT || code == EHOSTUNREACH || code == ENETUNREACH ||
	       code == EHOSTDOWN || code == ENETDOWN;
}

/* The greeting may be gone afterwards. The kernel calls a host unreachable within seconds, or at
 * once while an interface is down. Only init takes its word, since a wrong address is likelier
 * then.
 */
static void dial_failed(struct greeting *greeting, int code)
{
	struct peer *peer = greeting->peer;
	struct net *net = greeting->net;

	if (means_silence(code) && !greeting->local) {
		if (net->state != NET_LINKING && loop_now(net->loop) < greeting->silent_at)
			redial(greeting);
		else
			peer_broken(peer, LOSS_SILENT);
		return;
	}
	greeting->silent_at = 0;
	switch (code) {
	case ECONNREFUSED:
	case EACCES:
		if (!try_tcp(greeting))
			peer_end(peer, CAUSE_GONE);
		return;
	case EAGAIN:
	case ECONNRESET:
	case EPIPE:
	case EINTR:
		break;
	default: /* our own trouble, which may pass: only the work that waits now fails */
		peer->dial_error = code;
		channels_fail_transfers(
			peer,
			&(struct verdict){.cause = CAUSE_SYSTEM, .rank = net->rank, .code = code});
		net_review(net);
	}
	redial(greeting);
}

static void welcomed(struct greeting *greeting)
{
	struct peer *peer = greeting->peer;
	struct link *link;
	int code = make_link(greeting, peer->rank, &link);

	if (code) { /* the peer has the link, and will never take another */
		close(greeting->handshake.socket);
		loss_collapse(peer->net, CAUSE_SYSTEM, peer->net->rank, code);
		return;
	}
	peer_open(peer, link);
	peer->heard = true;
	peer_emit(peer, &(struct frame){.type = FRAME_CREDIT}, span_of(NULL, 0), NULL);
}

static void on_answer(struct greeting *greeting)
{
	struct net *net = greeting->net;

	if (greeting->handshake.heard.answer == ANSWER_WELCOME) {
		welcomed(greeting);
	} else if (greeting->handshake.heard.answer == ANSWER_LOST) {
		drop_socket(greeting);
		loss_collapse(net, CAUSE_EXPELLED, greeting->peer->rank, 0);
	} else if (!try_tcp(greeting)) {
		dial_failed(greeting, ENOMEM);
	}
}

/* A stopped rank may take any time to answer, but its host must not fall silent meanwhile. */
static void check_host(struct timer *timer)
{
	struct greeting *greeting = OWNER(timer, struct greeting, timer);
	struct net *net = greeting->net;
	int64_t limit_ms = net->settings.host_timeout_ms;

	if (tcp_is_silent(greeting->watch.fd, limit_ms))
		dial_failed(greeting, ETIMEDOUT);
	else
		timer_start(net->loop, timer, loop_deadline(net->loop, limit_ms / 8), check_host);
}

static void on_dialled(struct watch *watch, unsigned events)
{
	struct greeting *greeting = OWNER(watch, struct greeting, watch);
	struct handshake *handshake = &greeting->handshake;
	int code = 0;

	(void)events;
	if (greeting->awaits == CONNECTING) {
		code = socket_error(watch->fd);
		greeting->awaits = CHALLENGED;
		tcp_keep_alive(watch->fd, greeting->net->settings.host_timeout_ms);
		timer_start(greeting->net->loop, &greeting->timer,
			    loop_now(greeting->net->loop) + PROBE_AFTER, check_host);
		watch_change(greeting->net->loop, watch, POLLIN);
	}

	enum hearing hearing =
		code ? HEARD_PART : handshake_hear(handshake, greeting->awaits == CHALLENGED);
	if (hearing == HEARD_END || hearing == HEARD_SILENCE) {
		code = hearing == HEARD_END ? ECONNRESET : ETIMEDOUT;
	} else if (hearing == HEARD_STRANGER ||
		   (hearing == HEARD_HELLO && handshake->heard.rank != greeting->peer->rank)) {
		code = ECONNREFUSED; /* somebody else has its port now */
	} else if (hearing == HEARD_HELLO && greeting->awaits == CHALLENGED) {
		greeting->awaits = ANSWERED;
		code = handshake_say(handshake, ANSWER_NONE);
	} else if (hearing == HEARD_HELLO) {
		on_answer(greeting);
	}
	if (code)
		dial_failed(greeting, code);
}

/* A rank that is stopped still has its kernel complete the connection. */
static void on_connect_silent(struct timer *timer)
{
	struct greeting *greeting = OWNER(timer, struct greeting, timer);

	if (poll(&(struct pollfd){.fd = greeting->watch.fd, .events = POLLOUT}, 1, 0) == 0)
		dial_failed(greeting, ETIMEDOUT);
}

static void dial(struct timer *timer)
{
	struct greeting *greeting = OWNER(timer, struct greeting, timer);
	struct net *net = greeting->net;
	const struct card *card = &net->cards[greeting->peer->rank];
	int fd = greeting->local ? local_socket(card, false) : socket_connect(&card->tcp);
	int code = fd < 0 ? -fd : greeting_attach(greeting, fd, card, on_dialled);

	greeting->awaits = greeting->local ? CHALLENGED : CONNECTING;
	if (!greeting->local && !greeting->silent_at)
		greeting->silent_at = loop_deadline(net->loop, net->settings.host_timeout_ms);
	if (code)
		dial_failed(greeting, code);
	else if (!greeting->local)
		timer_start(net->loop, timer,
			    MAX(greeting->silent_at, loop_now(net->loop) + REDIAL_LONGEST),
			    on_connect_silent);
}

void door_dial(struct peer *peer)
{
	struct net *net = peer->net;

	peer->dial = greeting_new(net, peer, net_same_host(net, net->rank, peer->rank));
	if (peer->dial)
		dial(&peer->dial->timer);
	else
		loss_collapse(net, CAUSE_SYSTEM, net->rank, ENOMEM);
}

void door_hang_up(struct peer *peer)
{
	if (peer->dial)
		greeting_free(peer->dial);
}

/* The door itself. */

/* Ranks can pass each other a file if they share a kernel, a network namespace, in which abstract
 * sockets live, and a user. A wrong guess only costs a dial, after which TCP takes over. */
static uint64_t host_identity(const struct card *card)
{
	char boot[64] = "";
	struct stat namespace = {0};
	int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
	bool known = fd >= 0 && read(fd, boot, sizeof(boot) - 1) > 0;

	if (fd >= 0)
		close(fd);
	stat("/proc/thread-self/ns/net", &namespace);
	return hash_text(hash_mix(namespace.st_ino, geteuid()), known ? boot : card->hostname) | 1;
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
	door->entrances[0].fd = fd;
	card->host = host_identity(card);
	return 0;
}

tutti_status door_open(struct net *net, const union address *local, struct card *card,
		       struct error *error)
{
	tutti_transport transport = net->settings.transport;
	struct door *door = net->door = memory_zalloc(1, sizeof(*door));
	int code = door ? auth_random(&card->nonce, sizeof(card->nonce)) : ENOMEM;

	if (door) {
		*door = (struct door){.net = net,
				      .entrances = {{.door = door, .fd = -1, .local = true},
						    {.door = door, .fd = -1}}};
		list_init(&door->strangers);
	}
	if (code)
		return error_system(error, code, "init failed");
	if (!local)
		return TUTTI_OK;

	code = transport == TUTTI_TRANSPORT_TCP ? 0 : open_local(door, card);
	if (transport == TUTTI_TRANSPORT_SHM && code)
		return error_system(error, code,
				    "TUTTI_TRANSPORT is shm, and there is no shared memory");
	if (transport == TUTTI_TRANSPORT_SHM)
		return TUTTI_OK;

	card->tcp = *local;
	int fd = socket_listen(&card->tcp);
	if (fd < 0)
		return error_system(error, -fd, "cannot listen for peers on %s",
				    address_text(local).text);
	door->entrances[1].fd = fd;
	return TUTTI_OK;
}

int door_admit(struct door *door)
{
	int code = 0;

	for (struct entrance *at = door->entrances; at < door->entrances + 2 && !code; at++)
		if (at->fd >= 0)
			code = watch_start(door->net->loop, &at->watch, at->fd, POLLIN,
					   on_entrance);
	return code;
}

void door_shut(struct door *door)
{
	if (!door)
		return;
	for (struct entrance *at = door->entrances; at < door->entrances + 2; at++) {
		timer_stop(door->net->loop, &at->pause);
		watch_stop(door->net->loop, &at->watch);
		if (at->fd >= 0) {
			shutdown(at->fd, SHUT_RDWR);
			close(at->fd);
		}
		at->fd = -1;
	}
	LIST_EACH(at, &door->strangers)
		greeting_free(OWNER(at, struct greeting, link));
}

void door_free(struct door *door)
{
	door_shut(door);
	memory_free(door);
}
