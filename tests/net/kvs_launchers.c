/* The KVS of torchrun and that of PMI, against stand-ins on the test's loop that also go wrong.
 * launchers.c has the real ones. */
#include "net/bootstrap/kvs/kvs.h"
#include "net/store/store_wire.h"
#include "tests/net/fixture.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

TestSuite(kvs_launchers, .init = fixture_open, .fini = fixture_close, .timeout = 60);

static struct participant members[2];

static void arrive(const struct kvs_class *kvs, int rank, int64_t timeout_ms)
{
	member_prepare(&members[rank],
		       *TUTTI_CONFIG(.rank = rank, .world_size = 2, .timeout_ms = timeout_ms));
	members[rank].settings.launcher = "the launcher";
	members[rank].settings.one_host = true;
	members[rank].settings.kvs = kvs;
	member_start(&members[rank]);
}

/* torchrun's store, with one key, which an earlier round has set. */

static char value[UNIQUE_ID_SIZE] = "left by an earlier round";
static int readings;
static bool lacks_validate; /* as in PyTorch 2.1 */

static void answer(int fd, const struct store_request *request)
{
	uint64_t size = strlen(value);

	if (request->verb == STORE_SET) {
		(void)snprintf(value, sizeof(value), "%.*s", (int)request->value.size,
			       (const char *)request->value.data);
	} else if (request->verb == STORE_ADD) {
		plain_send(fd, &request->number, sizeof(request->number));
	} else if (request->verb == STORE_WAIT) {
		plain_send(fd, &(uint8_t){STORE_WAIT_OVER}, 1);
	} else if (request->verb == STORE_GET) {
		readings++;
		send(fd, &size, sizeof(size), MSG_NOSIGNAL); /* a rank may have left */
		send(fd, value, size, MSG_NOSIGNAL);
	} else {
		cr_assert_eq(request->verb, STORE_VALIDATE);
	}
}

static void serve(int fd)
{
	char bytes[4096];
	struct store_request request;
	ssize_t got = recv(fd, bytes, sizeof(bytes), MSG_PEEK | MSG_DONTWAIT);

	if (got > 0 && lacks_validate)
		bytes[0]++;

	ssize_t size = got > 0 ? store_parse(bytes, (size_t)got, &request) : 0;

	cr_assert_geq(size, 0);
	if (size) {
		answer(fd, &request);
		cr_assert_eq(recv(fd, bytes, (size_t)size, 0), size);
	}
}

/* The old store takes a newer client's first bytes for a key's length, which must be too large to
 * allocate, and hangs up. */
static int accept_rank(int listener)
{
	int fd = plain_accept(listener);
	char bytes[1 + sizeof(uint64_t)];
	uint64_t length;

	if (!lacks_validate)
		return fd;
	RUN_UNTIL(recv(fd, bytes, sizeof(bytes), MSG_PEEK | MSG_DONTWAIT) == sizeof(bytes));
	memcpy(&length, bytes + 1, sizeof(length));
	cr_assert_geq(length, (uint64_t)1 << 48);
	close(fd);
	return plain_accept(listener);
}

static void meet_in_torchruns_store(void)
{
	int listener = plain_listen(test_port), fds[2];

	arrive(&kvs_torchrun, 1, 0);
	fds[1] = accept_rank(listener);
	RUN_UNTIL((serve(fds[1]), readings >= 3));
	arrive(&kvs_torchrun, 0, 0);
	fds[0] = accept_rank(listener);
	RUN_UNTIL((serve(fds[0]), serve(fds[1]), members[0].done && members[1].done));
	assert_joins(members, 2);
	close(fds[0]);
	close(fds[1]);
	close(listener);
}

Test(kvs_launchers, ranks_read_torchruns_store_until_the_new_rank_0_has_written)
{
	meet_in_torchruns_store();
}

Test(kvs_launchers, ranks_meet_in_the_store_of_pytorch_2_1)
{
	lacks_validate = true;
	meet_in_torchruns_store();
}

Test(kvs_launchers, a_store_of_torchruns_that_is_missing_empty_or_lost_is_named)
{
	arrive(&kvs_torchrun, 1, 100);
	assert_fails(&members[1], 1, TUTTI_TIMEOUT, "unset TORCHELASTIC_USE_AGENT_STORE");

	int listener = plain_listen(test_port);
	arrive(&kvs_torchrun, 1, 0);
	close(plain_accept(listener));
	close(plain_accept(listener));
	assert_fails(&members[1], 1, TUTTI_SYSTEM, "lost torchrun's store at 127.0.0.1");

	arrive(&kvs_torchrun, 1, 1000);
	assert_fails(&members[1], 1, TUTTI_TIMEOUT, "no address in torchrun's store");
	close(listener);
}

/* A launcher that gives one reply to each request, and then falls silent. "" hangs up. */
static void assert_pmi_fails(const char *const *replies, int64_t timeout_ms, tutti_status status,
			     const char *part)
{
	char text[1024];
	int ends[2];

	cr_assert_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
	(void)snprintf(text, sizeof(text), "%d", ends[0]);
	setenv("PMI_FD", text, 1);
	arrive(&kvs_pmi, 1, timeout_ms);
	for (; *replies; replies++) {
		RUN_UNTIL(recv(ends[1], text, sizeof(text), MSG_DONTWAIT) > 0);
		if (**replies)
			plain_send(ends[1], *replies, strlen(*replies));
		else
			shutdown(ends[1], SHUT_RDWR);
	}
	assert_fails(&members[1], 1, status, part);
	close(ends[0]);
	close(ends[1]);
}

#define REPLIES(...) ((const char *const[]){__VA_ARGS__, NULL})
#define STARTED "cmd=response_to_init rc=0\n"

Test(kvs_launchers, a_pmi_that_refuses_rambles_hangs_up_or_is_silent_is_named)
{
	static char endless[3000];

	memset(endless, 'x', sizeof(endless) - 1);
	assert_pmi_fails(REPLIES("cmd=response_to_init rc=-1\n"), 0, TUTTI_SYSTEM,
			 "and got 'cmd=response_to_init rc=-1'");
	assert_pmi_fails(REPLIES("hello\n"), 0, TUTTI_SYSTEM, "and got 'hello'");
	assert_pmi_fails(REPLIES(endless), 0, TUTTI_SYSTEM, "and got 'xxx");
	assert_pmi_fails(REPLIES(STARTED, "cmd=my_kvsname kvsname=\n"), 0, TUTTI_SYSTEM,
			 "wanted 'cmd=my_kvsname'");
	assert_pmi_fails(REPLIES(STARTED, ""), 0, TUTTI_PEER_LOST, "has closed PMI_FD");
	assert_pmi_fails(REPLIES(NULL), 100, TUTTI_TIMEOUT, "does not answer on PMI_FD");
}
