/* Runs getaddrinfo on a thread, so that a name means to Tutti what it means to every other program,
 * whatever resolv.conf and the NSS modules say. The thread shares only a socket with the loop. */
#include "net/socket/resolver.h"

#include "runtime/base/memory.h"
#include "runtime/base/standard_files.h"
#include "runtime/base/text.h"
#include "runtime/base/thread.h"

#include <netdb.h>
#include <string.h>
#include <unistd.h>

/* The thread owns it. */
struct lookup {
	struct resolver_query query;
	struct address_list of_name[NAMES_MAX];
	struct resolver_answer answer;
	int fd;
};

static void resolve(struct lookup *lookup, size_t index, const char *name)
{
	struct address_list *list = &lookup->of_name[index];
	struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *all;
	int code = getaddrinfo(name, NULL, &hints, &all);

	if (code) {
		lookup->answer.reason = code == EAI_AGAIN ? NO_ANSWER : gai_strerror(code);
		return;
	}
	for (const struct addrinfo *at = all;
	     at && list->count < ADDRESSES_MAX / lookup->query.count; at = at->ai_next) {
		union address *address = &list->at[list->count++];

		memcpy(address, at->ai_addr,
		       at->ai_family == AF_INET6 ? sizeof(address->v6) : sizeof(address->v4));
		address_set_port(address, lookup->query.port);
	}
	freeaddrinfo(all);
}

static void on_node_address(const char *node, const char *address, void *arg)
{
	struct lookup *lookup = arg;

	for (size_t i = 0; i < lookup->query.count; i++)
		if (strcmp(node, lookup->query.names[i]) == 0 && strcmp(node, address) != 0)
			resolve(lookup, i, address);
}

static void ask_directory(struct lookup *lookup)
{
	char nodes[sizeof(lookup->query.names)];
	struct text list = {.data = nodes, .size = sizeof(nodes)};

	for (size_t i = 0; i < lookup->query.count; i++)
		if (!lookup->of_name[i].count)
			text_add(&list, "%s%s", list.length ? "," : "", lookup->query.names[i]);
	if (list.length)
		lookup->query.directory->find_addresses(nodes, on_node_address, lookup);
}

static void *look_up(void *arg)
{
	struct lookup *lookup = arg;
	struct address_list *found = &lookup->answer.found;

	for (size_t i = 0; i < lookup->query.count; i++)
		resolve(lookup, i, lookup->query.names[i]);
	if (lookup->query.directory)
		ask_directory(lookup);
	for (size_t i = 0; i < lookup->query.count; i++)
		for (size_t j = 0; j < lookup->of_name[i].count; j++)
			found->at[found->count++] = lookup->of_name[i].at[j];
	send(lookup->fd, &lookup->answer, sizeof(lookup->answer), MSG_NOSIGNAL);
	socket_close(lookup->fd);
	memory_free(lookup);
	return NULL;
}

static void on_answer(struct watch *watch, unsigned events)
{
	struct resolver *resolver = OWNER(watch, struct resolver, watch);

	(void)events;
	if (recv(watch->fd, &resolver->answer, sizeof(resolver->answer), 0) < 0)
		return;
	pthread_join(resolver->thread, NULL); /* it has nothing left to do that could block */
	watch_close(resolver->loop, watch);
	resolver->done(resolver);
}

void resolver_start(struct resolver *resolver, struct loop *loop,
		    const struct resolver_query *query, void (*done)(struct resolver *))
{
	struct lookup *lookup = memory_alloc(sizeof(*lookup));
	int ends[2];

	*resolver = (struct resolver){.answer.reason =
					      "a look-up lacks memory, descriptors or a thread",
				      .loop = loop,
				      .done = done};
	standard_files_reserve();
	if (lookup &&
	    socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) == 0) {
		*lookup =
			(struct lookup){.query = *query, .answer.reason = NO_ANSWER, .fd = ends[1]};
		if (!socket_watch(loop, &resolver->watch, ends[0], POLLIN, on_answer) &&
		    !thread_create(&resolver->thread, look_up, lookup))
			return;
		watch_close(loop, &resolver->watch);
		close(ends[1]);
	}
	memory_free(lookup);
	done(resolver);
}

void resolver_stop(struct resolver *resolver)
{
	if (resolver->watch.slot)
		pthread_detach(resolver->thread);
	watch_close(resolver->loop, &resolver->watch);
}
