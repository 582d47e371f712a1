/* Unauthenticated connections to a running job's own link sockets. Rank 0 says where it listens,
 * and rank 1 connects there as an outsider. Of eight ranks, 3 and 5 have no link to rank 0, so an
 * outsider can claim to be one. */
#include "coll/group/world.h"
#include "net/transport/connect/connection.h"
#include "net/transport/tcp/tcp_link.h"
#include "tests/harness.h"
#include "tests/net/hosts.h"
#include "tests/payload.h"
#include "tests/process.h"

#include <errno.h>
#include <linux/if_ether.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

TestSuite(unauthenticated, .timeout = 300);

#define TOKEN "correct horse battery staple"

enum {
	RANKS = 9,      /* too many for direct algorithms, so rank 0 has no link to 3 or 6 */
	NOBODY = 65534, /* a user */
	FLOOD = 700,
};

struct place {
	union {
		union address tcp;
		struct sockaddr_storage room;
	};
	socklen_t size;
};

static void set_token(void)
{
	setenv("TUTTI_TOKEN", TOKEN, 1);
}

static bool listens(int fd, struct place *place)
{
	int accepts = 0;

	getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &accepts, &(socklen_t){sizeof(accepts)});
	place->size = sizeof(place->room);
	return accepts && getsockname(fd, &place->tcp.any, &place->size) == 0;
}

static void publish_place(void)
{
	struct place place, *published = job_scratch();

	for (int fd = 0; fd < 256; fd++)
		if (listens(fd, &place) &&
		    (place.tcp.any.sa_family == AF_INET ||
		     memmem(&place.room, place.size, "tutti-link", strlen("tutti-link"))))
			*published = place;
	CHECK_EQ(published->tcp.any.sa_family, in_mode(MODE_SHM) ? AF_UNIX : AF_INET);
}

static int connect_to_rank_0(void)
{
	const struct place *place = job_scratch();
	int fd = socket(place->tcp.any.sa_family, SOCK_STREAM, 0);

	CHECK(fd >= 0);
	CHECK_EQ(connect(fd, &place->tcp.any, place->size), 0);
	return fd;
}

/* False if the connection ends first. */
static bool hear(int fd, struct hello *hello)
{
	return recv(fd, hello, sizeof(*hello), MSG_WAITALL) == sizeof(*hello);
}

static void check_dropped(int fd)
{
	char byte;

	CHECK(recv(fd, &byte, 1, 0) <= 0);
	close(fd);
}

static struct auth_key secret;

struct pose {
	const char *token; /* NULL for the job's secret */
	int rank;
	uint32_t version;
	uint64_t job; /* added to the nonce */
	bool replays;
	uint16_t role, rail;
};

/* Returns whether rank 0 answers a hello that is sound but for the pose. */
static bool is_answered(struct pose pose)
{
	static struct {
		struct hello hello;
		uint8_t challenge[16];
		int32_t listener;
		uint32_t from_dialler;
	} claim = {.from_dialler = 1};
	struct auth_key key = secret;
	struct hello hello;
	int fd = connect_to_rank_0();

	CHECK(hear(fd, &hello));
	if (!pose.replays)
		memcpy(claim.challenge, hello.challenge, sizeof(claim.challenge));
	claim.hello = (struct hello){.magic = hello.magic,
				     .version = pose.version,
				     .identity = pose.rank,
				     .nonce = hello.nonce + pose.job,
				     .role = pose.role,
				     .rail = pose.rail};
	hello = claim.hello;
	if (pose.token)
		auth_key_init(&key, pose.token, strlen(pose.token));
	auth_sign(&key, &claim, sizeof(claim), hello.proof);
	CHECK_EQ(send(fd, &hello, sizeof(hello), MSG_NOSIGNAL), sizeof(hello));

	bool answered = hear(fd, &hello);
	close(fd);
	return answered;
}

static void send_garbage(unsigned seed)
{
	static char bytes[100000];
	size_t size = seed % 2 ? sizeof(bytes) : 1 + (size_t)rand_r(&seed) % 200;
	struct hello hello;
	int fd = connect_to_rank_0();

	for (size_t i = 0; i < 200; i++)
		bytes[i] = (char)rand_r(&seed);
	CHECK(hear(fd, &hello));
	send(fd, bytes, size, MSG_NOSIGNAL | MSG_DONTWAIT);
	if (size < sizeof(hello))
		shutdown(fd, SHUT_WR);
	check_dropped(fd);
}

static void pose_in_every_way(void)
{
	static const struct pose poses[] = {
		{TOKEN, 3, PROTOCOL_VERSION, .job = 0},
		{"", 3, PROTOCOL_VERSION, .job = 0},
		{NULL, 3, PROTOCOL_VERSION + 1, .job = 0},
		{NULL, 3, PROTOCOL_VERSION, .job = 1},
		{NULL, 3, PROTOCOL_VERSION, .replays = true},
		{NULL, -1, PROTOCOL_VERSION, .job = 0},
		{NULL, RANKS, PROTOCOL_VERSION, .job = 0},
		{NULL, 0, PROTOCOL_VERSION, .job = 0},
		{NULL, 2, PROTOCOL_VERSION, .role = ROLES},
		{NULL, 2, PROTOCOL_VERSION, .rail = RAILS_MAX},
	};

	for (size_t i = 0; i < LENGTH(poses); i++)
		CHECK_THAT(!is_answered(poses[i]), "pose %zu was answered", i);
	for (unsigned seed = 0; seed < (full_run() ? 3000 : 100); seed++)
		send_garbage(seed);
}

static void open_a_new_link(tutti_group *world)
{
	if (this_rank() == 3)
		CHECK_AWAIT(tutti_send(world, NULL, 0, TUTTI_U8, 0, 0, NULL));
	if (this_rank() == 0)
		CHECK_AWAIT(tutti_recv(world, NULL, 0, TUTTI_U8, TUTTI_ANY_SOURCE, 0, NULL));
}

/* The blocks for unacknowledged frames come and go with the job's own traffic, and do not count,
 * whether a link or the pool has them. */
static size_t heap_bytes(tutti_group *world)
{
	runtime_lock(world->runtime);

	size_t bytes = process_heap_bytes() - world->runtime->pool.kept;
	LIST_EACH(at, &world->world->net.known) {
		const struct tcp_link *link = tcp_link_of(OWNER(at, struct peer, known)->link);

		if (!link)
			continue;
		LIST_EACH(block, &link->queue.extents)
			bytes -= malloc_usable_size(block);
	}
	runtime_unlock(world->runtime);
	return bytes;
}

/* Rank 0 may keep that many descriptors afterwards, and a kilobyte for each and for a few more. */
static void suffer(tutti_group *world, void (*outsider)(void), int kept)
{
	CHECK_AWAIT(tutti_barrier(world, TUTTI_OPTIONS(.algorithm = "dissemination")));

	int descriptors = process_descriptors("");
	size_t heap = heap_bytes(world);
	if (this_rank() == 0)
		publish_place();
	meet_driving(world);
	if (this_rank() == 1)
		outsider();
	CHECK_AWAIT(tutti_barrier(world, TUTTI_OPTIONS(.algorithm = "dissemination")));
	if (this_rank() == 0) {
		CHECK(process_descriptors("") <= descriptors + kept);
		CHECK_THAT(heap_bytes(world) <= heap + (size_t)(kept + 16) * KIB,
			   "the heap has grown from %zu to %zu bytes", heap, heap_bytes(world));
	}
	CHECK_AWAIT(tutti_barrier(world, TUTTI_OPTIONS(.algorithm = "dissemination")));
	open_a_new_link(world);
	CHECK_AWAIT(tutti_barrier(world, TUTTI_OPTIONS(.algorithm = "dissemination")));
}

static void suffer_impostors(tutti_group *world)
{
	secret = world->world->net.client.secret;
	if (this_rank() == 0)
		publish_place();
	meet_driving(world);
	if (this_rank() ==
	    1) /* garbage may look like TLS, and OpenSSL keeps what it first sets up */
		pose_in_every_way();
	suffer(world, pose_in_every_way, 0);
	if (this_rank() == 1) /* so it was the poses that made the difference */
		CHECK(is_answered((struct pose){NULL, 6, PROTOCOL_VERSION, .job = 0}));
	meet_driving(world);
}

Test(unauthenticated, garbage_other_jobs_tokens_and_versions_are_dropped_and_leave_nothing)
{
	RUN(RANKS, suffer_impostors, .before = set_token, .modes = EVERY_MODE);
}

static int flood[FLOOD];

static void come_and_say_nothing(void)
{
	struct hello hello;

	for (int i = 0; i < FLOOD; i++)
		CHECK(hear(flood[i] = connect_to_rank_0(), &hello));
}

static void suffer_a_flood(tutti_group *world)
{
	bool waits_for_all = full_run() || (in_mode(MODE_TCP) && in_mode(MODE_EPOLL));

	suffer(world, come_and_say_nothing, HANDSHAKES_MAX);
	for (int i = 0; this_rank() == 1 && i < (waits_for_all ? FLOOD : FLOOD - HANDSHAKES_MAX);
	     i++)
		check_dropped(flood[i]);
	CHECK_WORKS(world);
}

Test(unauthenticated, silent_connections_are_bounded_keep_no_peer_out_and_are_dropped_in_the_end)
{
	RUN(RANKS, suffer_a_flood, .before = set_token, .modes = BOTH_TRANSPORTS | BOTH_LOOPS);
}

static bool succeeds_as_nobody(void (*act)(void))
{
	int status = -1;
	pid_t child = fork();

	if (child == 0) {
		if (setuid(NOBODY))
			_exit(1);
		if (act)
			act();
		_exit(0);
	}
	while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR)
		;
	return status == 0;
}

static void hear_nothing(void)
{
	check_dropped(connect_to_rank_0());
}

static void come_as_nobody(void)
{
	CHECK(succeeds_as_nobody(hear_nothing));
}

static void suffer_another_user(tutti_group *world)
{
	suffer(world, come_as_nobody, 0);
}

Test(unauthenticated, another_user_gets_no_hello_on_a_unix_socket)
{
	if (geteuid() == NOBODY || !succeeds_as_nobody(NULL))
		cr_skip_test("only root can become another user");
	RUN(RANKS, suffer_another_user, .modes = MODE_SHM | BOTH_LOOPS);
}

static void work(tutti_group *world)
{
	CHECK_SUM(sum_start(world, SMALL, 0, NULL));
}

Test(unauthenticated, the_token_is_never_on_the_wire)
{
	static char packet[1 << 16];
	int hellos = 0;

	host_new();

	int tap = socket(AF_PACKET, SOCK_DGRAM | SOCK_NONBLOCK, htons(ETH_P_IP));
	if (tap < 0)
		cr_skip_test("packets cannot be captured here (%s)", strerror(errno));
	setsockopt(tap, SOL_SOCKET, SO_RCVBUF, &(int){4 * MIB}, sizeof(int));
	RUN(2, work, .before = set_token, .modes = MODE_TCP);
	for (ssize_t size; (size = recv(tap, packet, sizeof(packet), 0)) > 0;) {
		cr_assert_null(memmem(packet, (size_t)size, "horse", strlen("horse")));
		hellos += memmem(packet, (size_t)size, "tut-link", strlen("tut-link")) != NULL;
	}
	cr_assert_geq(hellos, 3, "the capture missed the link's handshake, which comes last");
}

static void name_the_wire(void)
{
	setenv("TUTTI_IFNAME", "wire", 1);
}

static void look_at_listeners(tutti_group *world)
{
	struct place place;
	int count = 0;

	for (int fd = 0; fd < 256; fd++) {
		if (!listens(fd, &place) || place.tcp.any.sa_family == AF_UNIX)
			continue;
		CHECK_THAT(address_is_loopback(&place.tcp), "%s", address_text(&place.tcp).text);
		count++;
	}
	CHECK_EQ(count, 1);
	work(world);
}

Test(unauthenticated, a_loopback_job_listens_on_loopback_only)
{
	RUN(3, look_at_listeners, .master_addr = "localhost");
	RUN(3, look_at_listeners, .master_addr = "127.0.0.1", .modes = MODE_TCP);
}

Test(unauthenticated, it_does_so_even_if_another_interface_is_named)
{
	int hosts[2];

	hosts_new_pair(hosts);
	RUN(3, look_at_listeners, .before = name_the_wire, .master_addr = "localhost");
}
