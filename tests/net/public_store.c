/* The public store, of each kind, and worlds that meet through one or at a URL. */
#include "runtime/base/list.h"
#include "runtime/config/settings.h"
#include "tests/harness.h"
#include "tests/net/hosts.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define OK(call) cr_assert_eq(call, TUTTI_OK, "%s", tutti_last_error())
#define FAILS(call, status, part) \
	do { \
		cr_assert_eq(call, status, "%s", tutti_last_error()); \
		cr_assert(strstr(tutti_last_error(), part), "%s", tutti_last_error()); \
	} while (0)

enum kind {
	IN_FILE,
	ON_SERVER,
	USERS,
	KINDS
};

static char path[] = "/tmp/tutti-store-XXXXXX", urls[USERS][64];
static tutti_store *server;

static struct shelf {
	char key[TUTTI_STORE_KEY_MAX + 1], value[TUTTI_STORE_VALUE_MAX];
	size_t size;
} shelves[16];
static pthread_mutex_t shelves_lock = PTHREAD_MUTEX_INITIALIZER;

static struct shelf *lock_shelf(const char *key)
{
	struct shelf *shelf = shelves;

	pthread_mutex_lock(&shelves_lock);
	while (shelf->key[0] && strcmp(shelf->key, key) != 0)
		shelf++;
	memcpy(shelf->key, key, strlen(key) + 1);
	return shelf;
}

static tutti_status shelf_get(const char *key, void *value, size_t capacity, size_t *size,
			      void *broken)
{
	const struct shelf *shelf = lock_shelf(key);

	(void)capacity; /* room for any value */
	memcpy(value, shelf->value, *size = shelf->size);
	pthread_mutex_unlock(&shelves_lock);
	return broken ? TUTTI_SYSTEM : TUTTI_OK;
}

static tutti_status shelf_swap(const char *key, const void *expected, size_t expected_size,
			       const void *value, size_t size, void *arg)
{
	struct shelf *shelf = lock_shelf(key);
	bool same = shelf->size == expected_size && !memcmp(shelf->value, expected, expected_size);

	(void)arg;
	if (same)
		memcpy(shelf->value, value, shelf->size = size);
	pthread_mutex_unlock(&shelves_lock);
	return same ? TUTTI_OK : TUTTI_MISMATCH;
}

static void prepare(void)
{
	close(mkstemp(path));
	(void)snprintf(urls[IN_FILE], sizeof(urls[0]), "file://%s", path);
	(void)snprintf(urls[ON_SERVER], sizeof(urls[0]), " TCP://localhost:%d/", free_port());
	OK(tutti_store_open(TUTTI_STORE_CONFIG(.url = urls[ON_SERVER], .serve = 1), &server));
}

static void clean(void)
{
	tutti_store_close(server);
	unlink(path);
}

TestSuite(public_store, .init = prepare, .fini = clean, .timeout = 120);

static tutti_store *open_store(enum kind kind, const char *prefix, int64_t timeout_ms)
{
	tutti_store_config config = {sizeof(config), .prefix = prefix, .timeout_ms = timeout_ms};
	tutti_store *store;

	if (kind == USERS) {
		config.get = shelf_get;
		config.compare_set = shelf_swap;
	} else {
		config.url = urls[kind];
	}
	OK(tutti_store_open(&config, &store));
	return store;
}

static void assert_holds(tutti_store *store, const char *key, const char *text)
{
	char value[32] = "";
	size_t size;

	OK(tutti_store_get(store, key, value, sizeof(value) - 1, &size));
	cr_assert_eq(size, strlen(text));
	cr_assert_str_eq(value, text);
}

Test(public_store, every_kind_sets_swaps_counts_and_deletes_under_its_prefix)
{
	for (int kind = 0; kind < KINDS; kind++) {
		tutti_store *store = open_store(kind, "job/", 0),
			    *whole = open_store(kind, NULL, 0);
		int64_t total;

		assert_holds(store, "k", "");
		OK(tutti_store_compare_set(store, "k", NULL, 0, "one", 3));
		FAILS(tutti_store_compare_set(store, "k", NULL, 0, "one", 3), TUTTI_MISMATCH,
		      "'k'");
		OK(tutti_store_compare_set(store, "k", "one", 3, "two", 3));
		OK(tutti_store_wait(whole, "job/k"));
		assert_holds(whole, "job/k", "two");
		assert_holds(whole, "k", "");
		FAILS(tutti_store_add(store, "k", 1, NULL), TUTTI_INVALID, "no counter");
		OK(tutti_store_delete(store, "k"));
		OK(tutti_store_add(store, "k", -5, NULL));
		assert_holds(store, "k", "-5");
		OK(tutti_store_set(store, "k", "9223372036854775807", 19));
		OK(tutti_store_add(store, "k", 1, &total));
		cr_assert_eq(total, INT64_MIN);
		tutti_store_close(store);
		tutti_store_close(whole);
	}
}

Test(public_store, every_kind_takes_keys_and_values_up_to_the_limits)
{
	static char key[TUTTI_STORE_KEY_MAX + 1], value[TUTTI_STORE_VALUE_MAX], back[sizeof(value)];

	memset(key, 'k', sizeof(key) - 1);
	for (size_t i = 0; i < sizeof(value); i++)
		value[i] = (char)(i % 251);
	for (int kind = 0; kind < KINDS; kind++) {
		tutti_store *store = open_store(kind, "p", 0);
		size_t size = 0;

		FAILS(tutti_store_set(store, key, "v", 1), TUTTI_INVALID, "at most 1024");
		FAILS(tutti_store_set(store, "k", value, sizeof(value) + 1), TUTTI_INVALID,
		      "32768");
		FAILS(tutti_store_set(store, "k", NULL, 1), TUTTI_INVALID, "is NULL");
		FAILS(tutti_store_wait(store, NULL), TUTTI_INVALID, "a key");
		OK(tutti_store_set(store, key + 1, value, sizeof(value)));
		OK(tutti_store_set(store, key + 1, value, sizeof(value)));
		FAILS(tutti_store_get(store, key + 1, back, 1, &size), TUTTI_INVALID, "room for 1");
		OK(tutti_store_get(store, key + 1, back, size, NULL));
		cr_assert(size == sizeof(value) && memcmp(back, value, size) == 0);
		tutti_store_close(store);
	}
}

static void *count_after_start(void *store)
{
	bool failed = tutti_store_wait(store, "start");

	for (int i = 0; i < 50 && !failed; i++)
		failed = tutti_store_add(store, "count", 1, NULL);
	return failed ? store : NULL;
}

Test(public_store, waiters_wake_and_no_addition_is_lost)
{
	for (int kind = 0; kind < KINDS; kind++) {
		tutti_store *stores[] = {open_store(kind, "", 0), open_store(kind, "", 0)};
		pthread_t threads[4];
		void *failed;

		for (size_t i = 0; i < LENGTH(threads); i++)
			cr_assert_eq(
				pthread_create(&threads[i], NULL, count_after_start, stores[i % 2]),
				0);
		OK(tutti_store_set(stores[0], "start", "!", 1));
		for (size_t i = 0; i < LENGTH(threads); i++)
			cr_assert(pthread_join(threads[i], &failed) == 0 && !failed);
		assert_holds(stores[1], "count", "200");
		tutti_store_close(stores[0]);
		tutti_store_close(stores[1]);
	}
}

Test(public_store, a_wait_times_out)
{
	for (int kind = 0; kind < KINDS; kind++) {
		tutti_store *store = open_store(kind, NULL, 50);

		FAILS(tutti_store_wait(store, "never"), TUTTI_TIMEOUT, "50 ms");
		tutti_store_close(store);
	}
}

Test(public_store, a_server_needs_its_token_and_its_loss_is_told)
{
	tutti_store *store = open_store(ON_SERVER, NULL, 0), *other;

	FAILS(tutti_store_open(TUTTI_STORE_CONFIG(.url = urls[ON_SERVER], .serve = 1), &other),
	      TUTTI_SYSTEM, "cannot listen");
	OK(tutti_store_open(TUTTI_STORE_CONFIG(.url = urls[ON_SERVER], .token = "wrong"), &other));
	FAILS(tutti_store_delete(other, "k"), TUTTI_INVALID, "has no token");
	tutti_store_close(other);

	OK(tutti_store_set(store, "k", "v", 1));
	tutti_store_close(server);
	FAILS(tutti_store_wait(store, "k"), TUTTI_PEER_LOST, "is gone");
	other = open_store(ON_SERVER, NULL, 50);
	FAILS(tutti_store_wait(other, "k"), TUTTI_TIMEOUT, "cannot connect");
	tutti_store_close(other);

	OK(tutti_store_open(TUTTI_STORE_CONFIG(.url = urls[ON_SERVER], .serve = 1), &server));
	assert_holds(store, "k", "");
	tutti_store_close(store);
}

Test(public_store, a_file_survives_a_write_that_was_cut_short_anywhere)
{
	tutti_store *store = open_store(IN_FILE, NULL, 0);
	struct stat first, second;

	OK(tutti_store_set(store, "k", "old", 3));
	cr_assert_eq(stat(path, &first), 0);
	OK(tutti_store_set(store, "k", "new", 3));
	cr_assert_eq(stat(path, &second), 0);
	for (off_t size = second.st_size - 1; size >= 0; size--) {
		cr_assert_eq(truncate(path, size), 0);
		assert_holds(store, "k", size >= first.st_size ? "old" : "");
		OK(tutti_store_set(store, "k", size >= first.st_size ? "new" : "old", 3));
		assert_holds(store, "k", size >= first.st_size ? "new" : "old");
	}
	tutti_store_close(store);
}

static mode_t mode_of_file(void)
{
	struct stat status;

	cr_assert_eq(stat(path, &status), 0);
	return status.st_mode & 0777;
}

Test(public_store, somebody_elses_file_is_left_alone)
{
	tutti_store *store = open_store(IN_FILE, NULL, 0);
	int fd = open(path, O_RDWR);

	cr_assert_eq(write(fd, "notes", 5), 5);
	cr_assert_eq(fchmod(fd, 0644), 0);
	FAILS(tutti_store_set(store, "k", "v", 1), TUTTI_INVALID, "is not a store of Tutti's");
	cr_assert_eq(lseek(fd, 0, SEEK_END), 5);
	cr_assert_eq(mode_of_file(), 0644);
	close(fd);
	tutti_store_close(store);
}

Test(public_store, a_file_that_others_can_read_is_made_private_or_refused)
{
	tutti_store *store = open_store(IN_FILE, NULL, 0);

	cr_assert_eq(chmod(path, 0664), 0);
	OK(tutti_store_set(store, "k", "v", 1));
	cr_assert_eq(mode_of_file(), 0600);
	cr_assert_eq(chmod(path, 0644), 0);
	assert_holds(store, "k", "v");
	cr_assert_eq(mode_of_file(), 0600);
	cr_assert_eq(chmod(path, 0666), 0);
	FAILS(tutti_store_wait(store, "k"), TUTTI_INVALID, "other users may have written");
	if (chmod(path, 0600) == 0 && chown(path, geteuid() + 1, (gid_t)-1) == 0) /* as root */
		FAILS(tutti_store_wait(store, "k"), TUTTI_INVALID, "belongs to another user");
	tutti_store_close(store);
}

Test(public_store, a_file_of_version_1_still_opens)
{
	static const char sample[] = "Tutti store 1\n"
				     "\4\0\0\0\3\0\0\0seedold"
				     "\4\0\0\0\2\0\0\0seed42";
	tutti_store *store = open_store(IN_FILE, NULL, 0);
	int fd = open(path, O_WRONLY);

	cr_assert_eq(write(fd, sample, sizeof(sample) - 1), sizeof(sample) - 1);
	close(fd);
	assert_holds(store, "seed", "42");
	tutti_store_close(store);
}

static void assert_set_fails(const char *url, int64_t timeout_ms, tutti_status status,
			     const char *part)
{
	tutti_store *store;

	OK(tutti_store_open(TUTTI_STORE_CONFIG(.url = url, .timeout_ms = timeout_ms), &store));
	FAILS(tutti_store_set(store, "k", "v", 1), status, part);
	tutti_store_close(store);
}

Test(public_store, a_file_that_is_missing_special_locked_or_damaged_is_named)
{
	static const char damaged[] = "Tutti store 1\n\xff\xff\xff\xff\0\0\0\0";
	struct flock lock = {.l_type = F_WRLCK};
	char below[sizeof(urls[0]) + 8];
	int fd = open(path, O_RDWR);

	(void)snprintf(below, sizeof(below), "%s/store", urls[IN_FILE]);
	assert_set_fails(below, 0, TUTTI_SYSTEM, "cannot open");
	assert_set_fails("file:///dev/null", 0, TUTTI_INVALID, "is not a plain file");
	cr_assert_eq(fcntl(fd, F_OFD_SETLK, &lock), 0);
	assert_set_fails(urls[IN_FILE], 20, TUTTI_TIMEOUT, "another process keeps");
	cr_assert_eq(write(fd, damaged, sizeof(damaged) - 1), (ssize_t)sizeof(damaged) - 1);
	close(fd);
	assert_set_fails(urls[IN_FILE], 0, TUTTI_INVALID, "or is damaged");
}

Test(public_store, init_names_the_key_that_rank_0_has_not_set)
{
	tutti_group *world;

	FAILS(tutti_init(TUTTI_CONFIG(.rank = 1, .world_size = 2, .url = urls[IN_FILE],
				      .job = "run7", .timeout_ms = 50),
			 &world),
	      TUTTI_TIMEOUT, "rank 0 has left no address under 'tutti/run7' in /tmp/");
}

Test(public_store, a_bad_config_is_refused)
{
	static const char *const bad[] = {"tcp://node7", "tcp://:1",    "tcp://a:0",
					  "tcp://a:1x",  "tcp://a b:1", "tcp://a:65536",
					  "file://here", "env://x",     "/a/path"};
	tutti_store *store;
	tutti_group *world;

	for (size_t i = 0; i < LENGTH(bad); i++)
		FAILS(tutti_store_open(TUTTI_STORE_CONFIG(.url = bad[i]), &store), TUTTI_INVALID,
		      "tcp://host:port or file:///absolute/path");
	unsetenv("MASTER_ADDR");
	FAILS(tutti_store_open(NULL, &store), TUTTI_INVALID, "no place");
	FAILS(tutti_store_open(TUTTI_STORE_CONFIG(.get = shelf_get), &store), TUTTI_INVALID,
	      "both");
	FAILS(tutti_init(TUTTI_CONFIG(.url = urls[IN_FILE]), &world), TUTTI_INVALID, "WORLD_SIZE");
	FAILS(tutti_init(TUTTI_CONFIG(.rank = TUTTI_NO_RANK, .world_size = 2, .store = server),
			 &world),
	      TUTTI_INVALID, "RANK is not set");

	OK(tutti_store_open(
		TUTTI_STORE_CONFIG(.get = shelf_get, .compare_set = shelf_swap, .arg = path),
		&store));
	FAILS(tutti_init(TUTTI_CONFIG(.rank = 1, .world_size = 2, .store = store), &world),
	      TUTTI_SYSTEM, "the store's own get has returned");
	tutti_store_close(store);
}

enum {
	SIZE = 3,
	JOBS = 2
};

struct participant {
	pthread_t thread;
	tutti_config config;
	int host, rank;
	int32_t sum; /* starts as the number of its job */
	struct error error;
};

static void *take_part(void *arg)
{
	struct participant *member = arg;
	tutti_group *world;
	tutti_status status = member->host && !host_enter(member->host)
				      ? TUTTI_SYSTEM
				      : tutti_init(&member->config, &world);

	if (status == TUTTI_OK) {
		member->rank = tutti_rank(world);
		status = tutti_await(tutti_allreduce(world, &member->sum, &member->sum, 1,
						     TUTTI_I32, TUTTI_SUM, NULL));
		tutti_finalize(world);
	}
	error_set(&member->error, status, "%s", tutti_last_error());
	return NULL;
}

/* The jobs run at once. Members take turns on the two `hosts`, if there are any. */
static void assert_jobs_meet(const tutti_config *config, int jobs, const int *hosts)
{
	struct participant members[JOBS * SIZE];
	unsigned ranks[JOBS] = {0};

	for (int i = 0; i < jobs * SIZE; i++) {
		struct participant *member = &members[i];

		*member = (struct participant){.config = *config, .sum = i % jobs};
		member->host = hosts ? hosts[(i + 1) % 2] : 0;
		member->config.world_size = SIZE;
		member->config.rank = config->rank ? config->rank : SIZE - 1 - i / jobs;
		member->config.job = i % jobs ? "second" : "first";
		member->config.ifname = hosts ? NULL : "lo";
		member->config.transport = TUTTI_TRANSPORT_TCP;
		cr_assert_eq(pthread_create(&member->thread, NULL, take_part, member), 0);
	}
	for (int i = 0; i < jobs * SIZE; i++)
		pthread_join(members[i].thread, NULL);
	for (int i = 0; i < jobs * SIZE; i++) {
		cr_assert_eq(members[i].error.status, TUTTI_OK, "%s", members[i].error.text);
		cr_assert_eq(members[i].sum, SIZE * (i % jobs));
		cr_assert(config->rank || members[i].rank == members[i].config.rank);
		ranks[i % jobs] |= 1U << members[i].rank;
	}
	for (int job = 0; job < jobs; job++)
		cr_assert_eq(ranks[job], (1U << SIZE) - 1);
}

Test(public_store, jobs_share_a_store_of_any_kind_and_ignore_what_earlier_ones_left)
{
	for (int kind = 0; kind < KINDS; kind++) {
		tutti_store *store = open_store(kind, NULL, 0);

		for (int run = 0; run < 2; run++)
			assert_jobs_meet(TUTTI_CONFIG(.store = store), JOBS, NULL);
		tutti_store_close(store);
	}
}

Test(public_store, ranks_at_a_url_are_given_or_numbered_on_arrival)
{
	char url[64];
	int port = free_port();

	(void)snprintf(url, sizeof(url), "tcp://127.0.0.1:%d", port);
	for (int rank = 0; rank >= TUTTI_NO_RANK; rank--) {
		assert_jobs_meet(TUTTI_CONFIG(.rank = rank, .url = urls[IN_FILE]), JOBS, NULL);
		assert_jobs_meet(TUTTI_CONFIG(.rank = rank, .url = url), 1, NULL);
		assert_jobs_meet(TUTTI_CONFIG(.rank = rank, .master_addr = "localhost",
					      .master_port = port, .url = "env://"),
				 1, NULL);
	}
}

Test(public_store, ranks_are_numbered_on_arrival_across_hosts)
{
	int hosts[2];

	hosts_new_pair(hosts);
	assert_jobs_meet(TUTTI_CONFIG(.rank = TUTTI_NO_RANK, .url = "tcp://10.1.0.1:29500"), 1,
			 hosts);
	assert_jobs_meet(TUTTI_CONFIG(.rank = TUTTI_NO_RANK, .url = urls[IN_FILE]), 1, hosts);
}
