/* One loop in the test's own process, on which stores, plain sockets and any number of ranks run.
 */
#ifndef TESTS_NET_FIXTURE_H
#define TESTS_NET_FIXTURE_H

#include "net/bootstrap/rendezvous/rendezvous.h"
#include "tests/harness.h"

#include <string.h>

extern struct loop test_loop;
extern int test_port; /* free, and the default MASTER_PORT */

/* A suite's .init and .fini. Closing checks that no timer, task or watch is left. */
void fixture_open(void);
void fixture_close(void);

/* Sleeps until something happens, or for a few milliseconds, and runs it. */
void run_test_loop(void);

#define RUN_UNTIL(condition) \
	while (!(condition)) \
	run_test_loop()

#define ASSERT_HAS(text, part) cr_assert(strstr(text, part), "'%s' lacks '%s'", text, part)

/* A rank in a rendezvous. */
struct participant {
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
#define ARRIVE(member, number, ...) \
	member_arrive(member, *TUTTI_CONFIG(.rank = (number), .world_size = __VA_ARGS__))
void member_arrive(struct participant *member, tutti_config config);
/* Its two halves, between which a test may change the settings. */
void member_prepare(struct participant *member, tutti_config config);
void member_start(struct participant *member);

/* Leaves at once, as a process does that dies. */
void member_leave(struct participant *member);

/* Both wait for the end, check it, and leave. */
void assert_joins(struct participant *members, int count);
void assert_fails(struct participant *members, int count, tutti_status status, const char *part);

union address address_of(const char *text, int port);

/* Plain sockets on 127.0.0.1. */
int plain_listen(int port);
int plain_accept(int listener);
int plain_connect(int port);
void plain_send(int fd, const void *bytes, size_t size);
/* Discards what has come. True once the other side has closed. */
bool plain_is_closed(int fd);

#endif
