/* One loop in the test's own process, on which stores, strangers and any number of ranks meet. */
#ifndef TESTS_NET_STAGE_H
#define TESTS_NET_STAGE_H

#include "net/bootstrap/rendezvous/rendezvous.h"
#include "tests/harness.h"

#include <string.h>

extern struct loop stage;
extern int stage_port; /* free, and the default MASTER_PORT */

/* A suite's .init and .fini. Closing checks that no timer, task or watch is left. */
void stage_open(void);
void stage_close(void);

/* Sleeps until something happens, or for a few milliseconds, and runs it. */
void stage_turn(void);

#define RUN_UNTIL(condition) \
	while (!(condition)) \
	stage_turn()

#define ASSERT_HAS(text, part) cr_assert(strstr(text, part), "'%s' lacks '%s'", text, part)

/* A rank in a rendezvous. */
struct guest {
	struct rendezvous_client client;
	struct settings settings;
	struct rendezvous *rendezvous;
	bool fails_to_make_endpoint;
	union address local; /* as given to make_endpoint */
	int endpoints_made;
	bool done;
	struct endpoint *endpoints;
	struct error error;
};

/* The rank, the size, and then any other fields of tutti_config. The endpoint has port 1000 + rank.
 */
#define ARRIVE(guest, number, ...) \
	guest_arrive(guest, *TUTTI_CONFIG(.rank = (number), .world_size = __VA_ARGS__))
void guest_arrive(struct guest *guest, tutti_config config);
/* Its two halves, between which a test may change the settings. */
void guest_prepare(struct guest *guest, tutti_config config);
void guest_start(struct guest *guest);

/* Leaves at once, as a process does that dies. */
void guest_leave(struct guest *guest);

/* Both wait for the end, check it, and leave. */
void assert_joins(struct guest *guests, int count);
void assert_fails(struct guest *guests, int count, tutti_status status, const char *part);

union address address_of(const char *text, int port);

/* Plain sockets on 127.0.0.1. */
int plain_listen(int port);
int plain_accept(int listener);
int plain_connect(int port);
void plain_send(int fd, const void *bytes, size_t size);
/* Discards what has come. True once the other side has closed. */
bool plain_is_closed(int fd);

#endif
