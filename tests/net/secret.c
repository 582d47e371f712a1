/* Who is given the job's secret. The last process of most jobs here is an outsider that claims rank
 * 1 and must be refused, after which the real rank 1 comes and the job runs. */
#include "net/secret/secret.h"
#include "coll/group/world.h"
#include "net/secret/key_file.h"
#include "tests/net/fixture.h"
#include "tests/net/hosts.h"
#include "tests/tools/run_shell.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
	NOBODY = 65534,
	OUTSIDER = 2, /* a process */
	GATE_UNIQUE_ID = 0,
	GATE_REFUSED = 1
};

static char folder[] = "/tmp/tutti-secret-XXXXXX", key_path[64];

static void make_homes(void)
{
	unsetenv("TUTTI_TOKEN");
	setenv("TUTTI_LOG", "off", 1);
	cr_assert(mkdtemp(folder) && chdir(folder) == 0);
	cr_assert(mkdir("a", 0700) == 0 && mkdir("b", 0700) == 0);
	(void)snprintf(key_path, sizeof(key_path), "%s/a/.tutti/key", folder);
}

static void remove_homes(void)
{
	shell_run("rm -r \"$SCRIPT\"", folder);
	shell_clean();
}

TestSuite(secret, .init = make_homes, .fini = remove_homes, .timeout = 120);

static void use_home(const char *name)
{
	char path[64];

	(void)snprintf(path, sizeof(path), "%s/%s", folder, name);
	setenv("HOME", path, 1);
}

static struct process {
	int host;
	const char *home; /* NULL for one that does not exist */
	const char *token;
	bool is_nobody;
} processes[3];
static int hosts[2];
static bool has_hosts, uses_broadcast;
static const char *refusal;

static void need_root(void)
{
	if (geteuid() != 0 || chown("b", NOBODY, NOBODY) || chown("b", 0, 0))
		cr_skip_test("only root can become another user");
}

static void make_hosts(void)
{
	hosts_new_pair(hosts);
	has_hosts = true;
}

/* Like PyTorch's store, it is open to the outsider too. */
static int broadcast(void *data, size_t bytes, void *arg)
{
	(void)arg;
	if (this_rank() == 0) {
		memcpy(job_scratch(), data, bytes);
		gate_open(GATE_UNIQUE_ID);
	}
	gate_wait(GATE_UNIQUE_ID, 1);
	memcpy(data, job_scratch(), bytes);
	return 0;
}

static tutti_status join(tutti_group **world)
{
	const struct process *self = &processes[this_rank()];

	CHECK(!has_hosts || host_enter(hosts[self->host]));
	use_home(self->home ? self->home : "missing/home");
	CHECK(!self->is_nobody || setuid(NOBODY) == 0);
	return tutti_init(TUTTI_CONFIG(.rank = this_rank() > 0, .world_size = 2,
				       .token = self->token,
				       .broadcast = uses_broadcast ? broadcast : NULL),
			  world);
}

static void refuse_the_outsider_and_run(void)
{
	tutti_group *world;
	int32_t sum = 1;

	if (this_rank() == OUTSIDER) {
		CHECK_STATUS(join(&world), TUTTI_INVALID);
		CHECK_CONTAINS(tutti_last_error(), refusal);
		CHECK_CONTAINS(tutti_last_error(), "TUTTI_TOKEN");
		gate_open(GATE_REFUSED);
		return;
	}
	if (this_rank() == 1)
		gate_wait(GATE_REFUSED, job_size() - 2);
	CHECK_OK(join(&world));
	CHECK_AWAIT(tutti_allreduce(world, &sum, &sum, 1, TUTTI_I32, TUTTI_SUM, NULL));
	CHECK_EQ(sum, 2);
	CHECK_OK(tutti_finalize(world));
}

/* `why` is a part of the outsider's error, or NULL if there is no outsider. */
#define RUN_WITH(why, ...) \
	do { \
		memcpy(processes, (struct process[3]){__VA_ARGS__}, sizeof(processes)); \
		refusal = why; \
		RUN(refusal ? 3 : 2, NULL, .raw = refuse_the_outsider_and_run, \
		    .master_addr = has_hosts ? "10.1.0.1" : "localhost"); \
	} while (0)

Test(secret, one_host_needs_no_home_and_refuses_another_user_without_the_token)
{
	RUN_WITH(NULL, {.home = "a"}, {.home = "a"});
	cr_assert_neq(access(key_path, F_OK), 0);
	need_root();
	for (int i = 0; i < 2; i++) {
		uses_broadcast = i;
		RUN_WITH("another user", {0}, {0}, {.is_nobody = true});
		RUN_WITH("another user", {.is_nobody = true}, {.is_nobody = true}, {0});
		RUN_WITH("this process has none", {.token = "ours"},
			 {.token = "ours", .is_nobody = true}, {0});
	}
}

/* As gVisor does. */
static void refuse_netlink(void)
{
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_socket, 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AF_NETLINK, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EAFNOSUPPORT),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){LENGTH(steps), steps}))
		cr_skip_test("this kernel has no seccomp");
}

Test(secret, a_kernel_without_sock_diag_still_tells_the_user)
{
	need_root();
	make_hosts();
	refuse_netlink();
	RUN_WITH("another user", {0}, {0}, {.is_nobody = true}); /* IPv4, mapped to IPv6 */
	has_hosts = false;
	RUN_WITH("another user", {0}, {0}, {.is_nobody = true});
}

Test(secret, two_hosts_need_the_same_key_file_or_token)
{
	struct stat status;

	make_hosts();
	RUN_WITH("the same key file", {.home = "a"}, {.host = 1, .home = "a"},
		 {.host = 1, .home = "b"});
	cr_assert(stat(key_path, &status) == 0 && (status.st_mode & 0777) == 0600);
	RUN_WITH("cannot make the key file", {.home = "a"}, {.host = 1, .home = "a"}, {.host = 1});
	RUN_WITH("this process has none", {.home = "a", .token = "ours"},
		 {.host = 1, .token = "ours"}, {.host = 1, .home = "a"});
	RUN_WITH("has no token", {.home = "a"}, {.host = 1, .home = "a"},
		 {.host = 1, .home = "a", .token = "mine"});
}

Test(secret, the_programs_own_channel_serves_hosts_that_share_no_home)
{
	make_hosts();
	uses_broadcast = true;
	RUN_WITH(NULL, {.home = "a"}, {.host = 1, .home = "b"});
	need_root();
	RUN_WITH("another user", {.home = "a"}, {.host = 1}, {.host = 1, .is_nobody = true});
}

static void fail_together(void)
{
	tutti_group *world;

	CHECK_STATUS(join(&world), TUTTI_INVALID);
	CHECK_CONTAINS(tutti_last_error(),
		       "has another token; give all ranks the same TUTTI_TOKEN");
}

Test(secret, rank_0_fails_too_when_the_refused_rank_does_not_come_again)
{
	processes[0].token = "one";
	processes[1].token = "another";
	RUN(2, NULL, .raw = fail_together);
}

static int late_process;

static void claim_a_rank_of_a_running_job(void)
{
	int rank = this_rank() % 2;
	tutti_group *world = NULL;

	if (this_rank() < 2)
		CHECK_OK(tutti_init(TUTTI_CONFIG(.rank = rank, .world_size = 2), &world));
	meet();
	if (this_rank() == late_process) {
		CHECK_STATUS(tutti_init(TUTTI_CONFIG(.rank = rank, .world_size = 2), &world),
			     TUTTI_INVALID);
		CHECK_CONTAINS(tutti_last_error(), "two processes claim rank");
	}
	meet();
	if (this_rank() < 2)
		CHECK_OK(tutti_finalize(world));
}

Test(secret, a_second_rank_1_of_a_running_job_does_not_wait_for_its_timeout)
{
	late_process = 3;
	RUN(4, NULL, .raw = claim_a_rank_of_a_running_job);
}

Test(secret, nor_does_a_second_rank_0)
{
	late_process = 2;
	RUN(3, NULL, .raw = claim_a_rank_of_a_running_job);
}

static void compare_secrets(void)
{
	struct auth_key *seen = job_scratch();

	for (int round = 0; round < 2; round++) {
		tutti_group *world = join_world();

		seen[2 * round + this_rank()] = world->world->net.client.secret;
		CHECK_OK(tutti_finalize(world));
	}
	meet();
	CHECK(memcmp(&seen[0], &seen[1], sizeof(*seen)) == 0);
	CHECK(memcmp(&seen[0], &seen[2], sizeof(*seen)) != 0);
}

Test(secret, every_job_has_a_new_one_without_any_setting)
{
	RUN(2, NULL, .raw = compare_secrets);
}

/* The exchange alone, in which neither side can tell where the other is. */
static enum refusal exchange(struct credentials client, struct credentials server)
{
	static const uint8_t secret[SECRET_SIZE] = "the secret of the job";
	struct secret_exchange of_client = {.client_nonce = "a", .server_nonce = "b"}, of_server;
	struct secret_reply reply;
	struct auth_key got;

	secret_ask(&client, &of_client);
	of_server = of_client;
	secret_answer(&server, &of_server, secret, &reply);
	cr_assert_null(memmem(&reply, sizeof(reply), secret, 8));

	enum refusal outcome = secret_receive(&client, &of_client, &reply, &got);
	if (!outcome) {
		cr_assert_arr_eq(got.block, secret, sizeof(secret));
		reply.masked_secret[0] ^= 1;
		cr_assert(secret_receive(&client, &of_client, &reply, &got));
	}
	return outcome;
}

Test(secret, a_peer_of_unknown_place_needs_more_than_a_public_id)
{
	struct credentials a = {.secrecy = ID_PUBLIC, .has_key_file = true, .key_file.block = "a"};
	struct credentials b = {.secrecy = ID_PUBLIC, .has_key_file = true, .key_file.block = "b"};

	cr_assert_eq(exchange(a, a), REFUSAL_NONE);
	cr_assert_eq(exchange(a, b), REFUSAL_OTHER_KEY_FILE);
	a.secrecy = b.secrecy = ID_PRIVATE;
	cr_assert_eq(exchange(a, b), REFUSAL_NONE);
	b.job = "other";
	cr_assert_eq(exchange(a, b), REFUSAL_OTHER_JOB);
	b.id_key.block[0] = 1;
	cr_assert_eq(exchange(a, b), REFUSAL_OTHER_ID);
}

static void read_key_at_once(void)
{
	struct auth_key *keys = job_scratch();
	struct error error;

	meet();
	CHECK_OK(key_file_read(&keys[this_rank()], &error));
	meet();
	CHECK(memcmp(&keys[0], &keys[this_rank()], sizeof(*keys)) == 0);
}

Test(secret, ranks_that_make_the_key_file_at_once_get_the_same_key)
{
	use_home("a");
	RUN(8, NULL, .raw = read_key_at_once);
	cr_assert_str_eq(shell_run("ls \"$SCRIPT\"/a/.tutti", folder)->out, "key\n");
}

static tutti_status read_key_from(const char *text, mode_t mode, struct auth_key *key,
				  struct error *error)
{
	int fd = open(key_path, O_WRONLY | O_TRUNC);

	cr_assert(fd >= 0 && dprintf(fd, "%s", text) >= 0 && fchmod(fd, mode) == 0);
	close(fd);
	return key_file_read(key, error);
}

Test(secret, a_key_file_may_be_copied_by_hand_but_not_be_short_or_open_to_others)
{
	struct auth_key key, plain;
	struct error error;

	use_home("a");
	cr_assert_eq(key_file_read(&key, &error), TUTTI_OK, "%s", error.text);
	cr_assert_eq(read_key_from("0123456789abcdef", 0600, &plain, &error), TUTTI_OK);
	cr_assert_arr_neq(&key, &plain, sizeof(key));
	cr_assert_eq(read_key_from("\xef\xbb\xbf 0123456789abcdef \r\n\r\n", 0600, &key, &error),
		     TUTTI_OK);
	cr_assert_arr_eq(&key, &plain, sizeof(key));
	cr_assert_eq(read_key_from("short\n", 0600, &key, &error), TUTTI_INVALID);
	cr_assert_eq(read_key_from("# my key\n0123456789abcdef\n", 0600, &key, &error),
		     TUTTI_INVALID);
	ASSERT_HAS(error.text, "is not one line of 16 to 1024 bytes");
	cr_assert_eq(read_key_from("0123456789abcdef", 0640, &key, &error), TUTTI_INVALID);
	ASSERT_HAS(error.text, "chmod 600");
}
