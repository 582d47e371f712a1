/* Embeds c-ares in the loop. Each look-up has a channel of its own, so it sees the present
 * resolv.conf, and no cached "no such name" hides a name that has appeared since. */
#include "net/rendezvous/resolver.h"

#include "runtime/tuning.h"

#include <ares.h>
#include <string.h>

/* c-ares defaults to 5 s and 4 tries. The caller repeats a look-up that fails. */
enum {
	QUERY_TIMEOUT_MS = 1000, /* doubled for each further try */
	QUERY_TRIES = 3
};

static void on_timer(struct timer *timer);

/* c-ares may answer inside any of its calls, where its channel cannot be destroyed. So the answer
 * is delivered by the timer. */
static void set_timer(struct resolver *resolver)
{
	struct timeval wait = {.tv_sec = resolver->answered ? 0 : 1}, sooner;

	if (!resolver->answered)
		wait = *ares_timeout(resolver->channel, &wait, &sooner);
	timer_start(resolver->loop, &resolver->timer,
		    loop_now(resolver->loop) + wait.tv_sec * SECOND + wait.tv_usec * MICROSECOND,
		    on_timer);
}

static void on_timer(struct timer *timer)
{
	struct resolver *resolver = OWNER(timer, struct resolver, timer);

	if (resolver->answered) {
		resolver_stop(resolver);
		resolver->done(resolver);
		return;
	}
	ares_process_fd(resolver->channel, ARES_SOCKET_BAD, ARES_SOCKET_BAD);
	set_timer(resolver);
}

static void on_ready(struct watch *watch, unsigned events)
{
	struct resolver *resolver = OWNER(watch, struct resolver_socket, watch)->resolver;

	ares_process_fd(resolver->channel, events & ~POLLOUT ? watch->fd : ARES_SOCKET_BAD,
			events & POLLOUT ? watch->fd : ARES_SOCKET_BAD);
	set_timer(resolver);
}

/* A socket that cannot be watched looks like a silent server, and its query times out. */
static void on_socket_state(void *data, ares_socket_t fd, int readable, int writable)
{
	struct resolver *resolver = data;
	unsigned events = (readable ? POLLIN : 0) | (writable ? POLLOUT : 0);
	struct resolver_socket *unused = NULL;

	for (size_t i = 0; i < LENGTH(resolver->sockets); i++) {
		struct watch *watch = &resolver->sockets[i].watch;

		if (!watch->slot) {
			unused = &resolver->sockets[i];
		} else if (watch->fd == fd) {
			if (events)
				watch_change(resolver->loop, watch, events);
			else
				watch_stop(resolver->loop, watch);
			return;
		}
	}
	if (events && unused) {
		unused->resolver = resolver;
		(void)watch_start(resolver->loop, &unused->watch, fd, events, on_ready);
	}
}

static void on_answer(void *data, int status, int timeouts, struct ares_addrinfo *answer)
{
	struct resolver *resolver = data;
	struct address_list *found = &resolver->found;

	(void)timeouts;
	resolver->answered = true;
	resolver->reason = ares_strerror(status == ARES_SUCCESS ? ARES_ENODATA : status);
	if (!answer)
		return;
	for (const struct ares_addrinfo_node *node = answer->nodes;
	     node && found->count < ADDRESSES_MAX; node = node->ai_next) {
		union address *address = &found->at[found->count++];

		memcpy(address, node->ai_addr,
		       node->ai_family == AF_INET6 ? sizeof(address->v6) : sizeof(address->v4));
		address_set_port(address, resolver->port);
	}
	ares_freeaddrinfo(answer);
}

void resolver_start(struct resolver *resolver, struct loop *loop, const char *name, int port,
		    void (*done)(struct resolver *))
{
	struct ares_addrinfo_hints hints = {.ai_family = AF_UNSPEC, .ai_socktype = SOCK_STREAM};
	struct ares_options options = {
		.timeout = QUERY_TIMEOUT_MS,
		.tries = QUERY_TRIES,
		.sock_state_cb = on_socket_state,
		.sock_state_cb_data = resolver,
	};

	*resolver = (struct resolver){.loop = loop, .port = port, .done = done};
	int status =
		ares_init_options(&resolver->channel, &options,
				  ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_SOCK_STATE_CB);
	if (status == ARES_SUCCESS)
		ares_getaddrinfo(resolver->channel, name, NULL, &hints, on_answer, resolver);
	else
		on_answer(resolver, status, 0, NULL);
	set_timer(resolver);
}

void resolver_stop(struct resolver *resolver)
{
	if (resolver->channel)
		ares_destroy(resolver->channel);
	resolver->channel = NULL;
	if (resolver->loop)
		timer_stop(resolver->loop, &resolver->timer);
}
