/* The search server, as a client on loopback sees it, against a brute-force search. */
#include "tests/examples/launch.h"
#include "tests/harness.h"

#include <arpa/inet.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <zlib.h>

TestSuite(search_server, .timeout = 600, .fini = shell_clean);

enum {
	PIXELS = 784,
	QUERIES = 40,
	PATIENT_MS = 600000,
};

/* Not a static array, which LeakSanitizer would scan in every rank of every test. */
static uint8_t (*images)[PIXELS];
static uint8_t queries[QUERIES][PIXELS];
static struct shell *server;
static int port, shards, total;
static unsigned lost; /* a bit for each shard */

static void read_images(const char *set, void *pixels, int count)
{
	char path[128];

	snprintf(path, sizeof(path), "/usr/share/datasets/fashion-mnist/%s-images-idx3-ubyte.gz",
		 set);

	gzFile file = gzopen(path, "rb");
	cr_assert(file && gzseek(file, 16, SEEK_SET) == 16);
	cr_assert_eq(gzread(file, pixels, (unsigned)count * PIXELS), count * PIXELS);
	gzclose(file);
}

static void start_server(int ranks, int count)
{
	char command[64];

	snprintf(command, sizeof(command), "search --port 0 --images %d", count);
	server = example_start(shards = ranks, command);
	images = shared_memory((size_t)count * PIXELS);
	read_images("train", images, total = count);
	read_images("t10k", queries, QUERIES);
	shell_await("listening on", 1);
	port = (int)number_after(server->out, ", port ");
	lost = 0;
}

/* The launcher is to have nothing to report but the killed shards. */
static void stop_server(void)
{
	kill(example_process(0), SIGTERM);
	shell_finish();
	assert_status(server, 0);
	cr_assert_eq(occurrences(server->err, "\n"), __builtin_popcount(lost), "%s", server->err);
}

static int send_bytes(const void *bytes, size_t size)
{
	struct sockaddr_in address = {.sin_family = AF_INET,
				      .sin_port = htons((uint16_t)port),
				      .sin_addr = {htonl(INADDR_LOOPBACK)}};
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

	cr_assert_eq(connect(fd, (struct sockaddr *)&address, sizeof(address)), 0);
	cr_assert_eq(send(fd, bytes, size, MSG_NOSIGNAL), (ssize_t)size);
	return fd;
}

static int send_request(const char *line, const void *body, int size)
{
	char request[2048];
	int length = snprintf(request, sizeof(request),
			      "%s HTTP/1.1\r\nConnection: close\r\nContent-Length: %d\r\n\r\n",
			      line, size);

	memcpy(request + length, body ? body : "", (size_t)size);
	return send_bytes(request, (size_t)length + (size_t)size);
}

/* Closes the connection. The text lasts until the next call. */
static const char *read_reply(int fd)
{
	static char text[16384];
	size_t length = 0;

	for (ssize_t got; (got = read(fd, text + length, sizeof(text) - 1 - length)) > 0;)
		length += (size_t)got;
	text[length] = '\0';
	close(fd);
	return text;
}

static int k_of(int query)
{
	return 1 + query * 31 % 32;
}

/* Odd queries send their pixels, and even ones their number. */
static int ask(int query, int timeout_ms)
{
	char line[128];
	int length = snprintf(line, sizeof(line), "%s /search?k=%d&timeout_ms=%d",
			      query % 2 ? "POST" : "GET", k_of(query), timeout_ms);

	if (query % 2)
		return send_request(line, queries[query], PIXELS);
	snprintf(line + length, sizeof(line) - (size_t)length, "&image=%d", query);
	return send_request(line, NULL, 0);
}

static int compare_keys(const void *a, const void *b)
{
	return (*(const int64_t *)a > *(const int64_t *)b) -
	       (*(const int64_t *)a < *(const int64_t *)b);
}

/* Sorts every image of the shards that are left. A key is the distance above the index. */
static int brute_force(int query, int64_t *keys)
{
	int count = 0;

	for (int shard = 0; shard < shards; shard++) {
		int end = lost >> shard & 1 ? 0 : total * (shard + 1) / shards;

		for (int image = total * shard / shards; image < end; image++) {
			int64_t distance = 0;

			for (int i = 0; i < PIXELS; i++)
				distance += (images[image][i] - queries[query][i]) *
					    (images[image][i] - queries[query][i]);
			keys[count++] = distance << 32 | image;
		}
	}
	qsort(keys, (size_t)count, sizeof(*keys), compare_keys);
	return count;
}

static void check_answer(int query, int fd)
{
	static int64_t keys[60000];
	int searched = brute_force(query, keys),
	    k = k_of(query) < searched ? k_of(query) : searched;
	const char *reply = read_reply(fd), *rest = reply;
	char expected[128];

	snprintf(expected, sizeof(expected), "{\"partial\": %s, \"searched\": %d,",
		 lost ? "true" : "false", searched);
	assert_has(reply, expected);
	cr_assert_eq(occurrences(reply, "\"index\""), k, "%s", reply);
	for (int i = 0; i < k; i++) {
		snprintf(expected, sizeof(expected), "{\"index\": %d, \"distance\": %d,",
			 (int)(keys[i] & INT32_MAX), (int)(keys[i] >> 32));
		assert_has(rest, expected);
		rest = strstr(rest, expected);
	}
}

static void ask_all(int *connections)
{
	for (int query = 0; query < QUERIES; query++)
		connections[query] = ask(query, PATIENT_MS);
}

static void check_all(const int *connections)
{
	for (int query = 0; query < QUERIES; query++)
		check_answer(query, connections[query]);
}

static void await_status(const char *label, int want)
{
	while (number_after(read_reply(send_request("GET /status", NULL, 0)), label) != want)
		usleep(2000);
}

static void search_correctly(int ranks, int count)
{
	int connections[QUERIES];

	start_server(ranks, count);
	ask_all(connections);
	check_all(connections);
	stop_server();
}

Test(search_server, many_answers_at_once_equal_a_brute_force_search)
{
	search_correctly(4, full_run() ? 60000 : 2003);
	search_correctly(1, 100);
	setenv("TUTTI_PROGRESS", "caller", 1);
	setenv("TUTTI_TRANSPORT", "tcp", 1);
	search_correctly(3, 1000);
	search_correctly(3, 2); /* fewer images than shards, and than k */
}

Test(search_server, bad_requests_get_a_4xx)
{
	static const char *const lines[][2] = {
		{"GET /search", "400"},
		{"GET /search?image=10000", "400"},
		{"GET /search?image=-1", "400"},
		{"GET /search?image=", "400"},
		{"GET /search?image", "400"},
		{"GET /search?image=1&k=0", "400"},
		{"GET /search?image=1&k=33", "400"},
		{"GET /search?image=1&k=99999999999999999999", "400"},
		{"GET /search?image=1&timeout_ms=soon", "400"},
		{"GET /search?image=1&colour=red", "400"},
		{"GET /elsewhere", "404"},
		{"DELETE /search?image=1", "405"},
		{"POST /status", "405"},
		{"GET /search?IMAGE=1&k=%202+", "200"},
	};
	static const char garbage[] = "\1\2\3\r\n\r\n";
	static const char huge[] = "POST /search HTTP/1.1\r\nContent-Length: 9000000000\r\n\r\n";
	static char long_line[9000] = "GET /";

	start_server(2, 100);
	for (size_t i = 0; i < sizeof(lines) / sizeof(lines[0]); i++) {
		const char *reply = read_reply(send_request(lines[i][0], NULL, 0));

		cr_assert(strstr(reply, lines[i][1]) == reply + 9, "%s:\n%s", lines[i][0], reply);
	}
	assert_has(read_reply(send_request("POST /search", images, PIXELS - 1)), " 400 ");
	assert_has(read_reply(send_request("POST /search?image=1", images, PIXELS)), " 400 ");
	assert_has(read_reply(send_request("POST /search", images, PIXELS + 1)), " 413 ");
	assert_has(read_reply(send_bytes(huge, strlen(huge))), " 413 ");
	assert_has(read_reply(send_bytes(garbage, strlen(garbage))), " 400 ");
	memset(long_line + 5, 'a', sizeof(long_line) - 5);
	assert_has(read_reply(send_bytes(long_line, sizeof(long_line))), "HTTP/1.1 4");
	check_answer(1, ask(1, PATIENT_MS));
	stop_server();
}

Test(search_server, a_deadline_or_a_hang_up_ends_only_its_own_search)
{
	int connections[QUERIES];

	start_server(3, 600);
	example_stop(2);

	int patient = ask(3, PATIENT_MS);
	assert_has(read_reply(ask(0, 50)), " 504 ");

	ask_all(connections);
	await_status("\"in_flight\": ", QUERIES + 1);
	for (int query = 0; query < QUERIES; query++) {
		struct linger reset = {.l_onoff = query % 2};

		setsockopt(connections[query], SOL_SOCKET, SO_LINGER, &reset, sizeof(reset));
		close(connections[query]);
	}
	await_status("\"abandoned\": ", QUERIES);
	await_status("\"in_flight\": ", 1);

	kill(example_process(2), SIGCONT);
	check_answer(3, patient);
	check_answer(4, ask(4, PATIENT_MS));
	stop_server();
}

static void kill_shard(int rank)
{
	kill(example_process(rank), SIGKILL);
	lost |= 1U << rank;
}

Test(search_server, it_goes_on_with_partial_answers_as_shards_are_killed)
{
	int connections[QUERIES];

	start_server(4, 2003);
	check_answer(0, ask(0, PATIENT_MS));

	example_stop(2); /* so that all the searches are in flight when it dies */
	ask_all(connections);
	await_status("\"in_flight\": ", QUERIES);
	kill_shard(2);
	check_all(connections);

	/* A shard that is stopped holds up the shrink, but no deadline. */
	example_stop(1);
	example_stop(3);
	kill_shard(1);
	ask_all(connections);
	shell_await("is lost", 2);
	assert_has(read_reply(ask(0, 50)), " 504 ");
	kill(example_process(3), SIGCONT);
	check_all(connections);
	await_status("\"shards\": ", 2);
	stop_server();
}

Test(search_server, a_signal_ends_it_with_searches_in_flight)
{
	start_server(2, 100);
	example_stop(1);

	int connection = ask(0, PATIENT_MS);
	await_status("\"in_flight\": ", 1);
	kill(example_process(0), SIGINT);
	assert_has(read_reply(connection), " 503 ");
	kill(example_process(1), SIGCONT);
	shell_finish();
	assert_status(server, 0);
}
