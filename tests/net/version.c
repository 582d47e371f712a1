/* Wherever processes first meet, one of another version is refused, and both versions are named.
 * Timeouts are left at ten minutes, so a test that ends has shown that nobody waited for one. */
#include "coll/group/world.h"
#include "net/bootstrap/kvs/kvs.h"
#include "net/store/store_wire.h"
#include "net/transport/mpi/mpi_plugin.h"
#include "tests/net/fixture.h"
#include "world/init.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

TestSuite(version, .init = fixture_open, .fini = fixture_close, .timeout = 60);

enum {
	OTHER = 77,
	HELLO_START = offsetof(struct store_hello, nonce) /* all that versions have in common */
};

static const struct store_hello other_hello = {STORE_MAGIC, OTHER, {0}};
static struct participant members[2];

static const char *both_versions(void)
{
	static char text[128];

	(void)snprintf(text, sizeof(text),
		       "speaks version %d of Tutti's protocol, and this process version %d;", OTHER,
		       PROTOCOL_VERSION);
	return text;
}

static void assert_refuses(int listener, struct store_hello hello, const char *part)
{
	int fd = plain_accept(listener);

	plain_send(fd, &hello, HELLO_START);
	assert_fails(members, 1, TUTTI_UNSUPPORTED, part);
	close(fd);
}

Test(version, a_rank_refuses_a_rank_0_of_another)
{
	int listener = plain_listen(test_port);

	for (int rank = 0; rank < 2; rank++) {
		ARRIVE(members, rank, 2);
		assert_refuses(listener, other_hello, both_versions());
	}
	close(listener);
}

Test(version, another_byte_order_is_told_apart)
{
	struct store_hello swapped = {STORE_MAGIC, __builtin_bswap64(PROTOCOL_VERSION), {0}};
	int listener = plain_listen(test_port);

	ARRIVE(members, 1, 2);
	assert_refuses(listener, swapped, "has another byte order");
	close(listener);
}

static char warning[ERROR_TEXT_SIZE];
static int warnings;

static void keep_warning(tutti_log_level level, const char *line, void *arg)
{
	(void)level, (void)arg;
	warnings++;
	(void)snprintf(warning, sizeof(warning), "%s", line);
}

Test(version, rank_0_tells_another_its_own_warns_once_and_goes_on)
{
	ARRIVE(&members[0], 0, 2, .log_callback = keep_warning);
	for (int i = 0; i < 2; i++) {
		int fd = plain_connect(test_port);
		struct store_hello heard;

		plain_send(fd, &other_hello, HELLO_START);
		RUN_UNTIL(recv(fd, &heard, sizeof(heard), MSG_DONTWAIT) == sizeof(heard));
		cr_assert_eq(heard.version, PROTOCOL_VERSION);
		RUN_UNTIL(plain_is_closed(fd));
		close(fd);
	}
	cr_assert_eq(warnings, 1);
	ASSERT_HAS(warning, both_versions());
	ARRIVE(&members[1], 1, 2);
	assert_joins(members, 2);
}

/* A KVS that holds the unique id of a rank 0 of that version, at the test's port. */
static int id_version;

static void open_stale(struct kvs *kvs)
{
	(void)snprintf(kvs->text, sizeof(kvs->text), "tutti%d,00,%d,127.0.0.1", id_version,
		       test_port);
	kvs_report(kvs);
}

static void arrive_by_id(int version)
{
	static const struct kvs_class stale = {sizeof(struct kvs), true, .open = open_stale};

	id_version = version;
	member_prepare(members, *TUTTI_CONFIG(.rank = 1, .world_size = 2));
	members->settings.kvs = &stale;
	member_start(members);
}

Test(version, an_id_of_another_is_refused_once_its_writer_answers)
{
	int listener = plain_listen(test_port);

	arrive_by_id(OTHER);
	close(plain_accept(listener)); /* so far it may be what an earlier job has left */
	assert_refuses(listener, other_hello, both_versions());
	close(listener);
}

Test(version, an_old_id_that_leads_to_a_job_of_another_fails_nothing)
{
	int listener = plain_listen(test_port);

	arrive_by_id(PROTOCOL_VERSION);

	int fd = plain_accept(listener);
	plain_send(fd, &other_hello, sizeof(other_hello));
	close(plain_accept(listener)); /* it tries again */
	cr_assert_not(members->done);
	member_leave(members);
	close(fd);
	close(listener);
}

static void *serve_as_another(void *listener)
{
	int fd = plain_accept(*(int *)listener);

	plain_send(fd, &other_hello, HELLO_START);
	RUN_UNTIL(plain_is_closed(fd));
	close(fd);
	return NULL;
}

static void assert_store_refuses(const char *url, const char *part)
{
	tutti_store *store;

	cr_assert_eq(tutti_store_open(TUTTI_STORE_CONFIG(.url = url), &store), TUTTI_OK);
	cr_assert_eq(tutti_store_set(store, "k", "v", 1), TUTTI_UNSUPPORTED, "%s",
		     tutti_last_error());
	ASSERT_HAS(tutti_last_error(), part);
	tutti_store_close(store);
}

Test(version, a_store_refuses_a_server_of_another)
{
	int listener = plain_listen(test_port);
	pthread_t server;
	char url[64];

	(void)snprintf(url, sizeof(url), "tcp://127.0.0.1:%d", test_port);
	cr_assert_eq(pthread_create(&server, NULL, serve_as_another, &listener), 0);
	assert_store_refuses(url, both_versions());
	pthread_join(server, NULL);
	close(listener);
}

Test(version, a_store_leaves_a_file_of_another_alone)
{
	static const char line[] = "Tutti store 12\n";
	char url[] = "file:///tmp/tutti-store-XXXXXX", *path = url + strlen("file://");
	int fd = mkstemp(path);

	cr_assert_eq(write(fd, line, strlen(line)), (ssize_t)strlen(line));
	assert_store_refuses(url, "is a store of version 12, and this Tutti reads version 1;");
	cr_assert_eq(lseek(fd, 0, SEEK_END), (off_t)strlen(line));
	close(fd);
	unlink(path);
}

Test(version, a_file_of_version_1_is_read)
{
	static const char bytes[] = "Tutti store 1\n\1\0\0\0\2\0\0\0kv1";
	char url[] = "file:///tmp/tutti-store-XXXXXX", *path = url + strlen("file://");
	char value[4] = "";
	int fd = mkstemp(path);
	tutti_store *store;

	cr_assert_eq(write(fd, bytes, sizeof(bytes) - 1), (ssize_t)sizeof(bytes) - 1);
	cr_assert_eq(tutti_store_open(TUTTI_STORE_CONFIG(.url = url), &store), TUTTI_OK);
	cr_assert_eq(tutti_store_get(store, "k", value, 3, &(size_t){0}), TUTTI_OK);
	cr_assert_str_eq(value, "v1");
	tutti_store_close(store);
	close(fd);
	unlink(path);
}

/* An MPI of two ranks, of which the other has another version. */

static struct mpi_endpoint mpi_endpoints[2] = {[1] = {.version = OTHER, .hostname = "node7"}};

static struct mpi_handle *open_handle(const void *comm, const void *own, size_t size)
{
	(void)comm;
	memcpy(mpi_endpoints, own, size);
	return (struct mpi_handle *)mpi_endpoints;
}

static const void *gathered(struct mpi_handle *handle)
{
	return handle;
}

static const char *failure(struct mpi_handle *handle)
{
	(void)handle;
	return NULL;
}

static void close_handle(struct mpi_handle *handle, struct list *buffers)
{
	(void)handle, (void)buffers;
}

Test(version, ranks_that_meet_through_mpi_refuse_another)
{
	static const struct mpi_plugin plugin = {.open = open_handle,
						 .gathered = gathered,
						 .failure = failure,
						 .close = close_handle};
	tutti_group *world;

	member_prepare(members, *TUTTI_CONFIG(.world_size = 2, .transport = TUTTI_TRANSPORT_MPI));
	members->settings.transport_data = &plugin;
	cr_assert_eq(init_with(&members->settings, &world), TUTTI_UNSUPPORTED);
	ASSERT_HAS(tutti_last_error(), "rank 1 (node7) ");
	ASSERT_HAS(tutti_last_error(), both_versions());
}
