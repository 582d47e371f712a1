/* TLS between hosts: what an onlooker sees, what a flipped bit does, and who is refused. */
#include "net/secret/tls.h"
#include "tests/net/cluster.h"
#include "tests/net/hosts.h"
#include "tests/payload.h"

#include <arpa/inet.h>
#include <errno.h>
#include <linux/if_ether.h>
#include <openssl/ssl.h>
#include <stdlib.h>
#include <unistd.h>

TestSuite(encryption, .timeout = 300);

#define PHRASE "a phrase that is nobody's business"

static const char *setting;

static void prepare(void)
{
	if (setting)
		setenv("TUTTI_ENCRYPT", setting, 1);
}

static void pass_the_phrase(tutti_group *world)
{
	char text[] = PHRASE;

	CHECK_AWAIT(tutti_broadcast(world, text, sizeof(text), TUTTI_U8, 0, NULL));
	CHECK_WORKS(world);
	CHECK_EQ(link_to(world, !this_rank()).encrypted, !setting);
	CHECK_EQ(link_to(world, !this_rank()).encryption_ns > 0, !setting);
	meet_driving(world);
}

/* The table of addresses, which init passes around, has the hosts' names. */
static void name_the_host(void)
{
	prepare();
	CHECK(unshare(CLONE_NEWUTS) == 0 && sethostname("secluded", strlen("secluded")) == 0);
}

static void check_capture(int tap, bool is_readable)
{
	static char packet[1 << 17];
	bool has_phrase = false, has_name = false;
	size_t total = 0;

	RUN_ON("ab", pass_the_phrase);
	for (ssize_t size; (size = recv(tap, packet, sizeof(packet), 0)) > 0; total += size) {
		has_phrase |= memmem(packet, (size_t)size, PHRASE, strlen(PHRASE)) != NULL;
		has_name |= memmem(packet, (size_t)size, "secluded", strlen("secluded")) != NULL;
	}
	cr_assert_gt(total, MEDIUM * sizeof(uint32_t), "the capture has missed packets");
	cr_assert_eq(has_phrase, is_readable);
	cr_assert_eq(has_name, is_readable);
}

Test(encryption, a_capture_shows_neither_data_nor_addresses_unless_it_is_turned_off)
{
	cluster_new(2, 1);

	int tap = socket(AF_PACKET, SOCK_DGRAM | SOCK_NONBLOCK, htons(ETH_P_ALL));
	if (tap < 0)
		cr_skip_test("packets cannot be captured here (%s)", strerror(errno));
	setsockopt(tap, SOL_SOCKET, SO_RCVBUFFORCE, &(int){16 << 20}, sizeof(int));
	cluster_prepare = name_the_host;
	check_capture(tap, false);
	setting = " Off ";
	check_capture(tap, true);
}

static void look_at_links(tutti_group *world)
{
	CHECK_WORKS(world);
	for (int peer = 0; peer < job_size(); peer++)
		CHECK_EQ(link_to(world, peer).encrypted, host_of(peer) != host_of(this_rank()));
	meet_driving(world);
}

Test(encryption, traffic_within_a_host_is_not_encrypted)
{
	cluster_new(2, 1);
	RUN_ON("aab", look_at_links, .modes = MODE_TCP);
}

/* A virtual cable computes no checksums, so the changed byte reaches the socket. */
#define DAMAGE "iifname eth0 meta length > 1000 limit rate 20/second @th,1600,8 set 0x55"

static void sum_until_mended(tutti_group *world)
{
	CHECK_WORKS(world);
	if (this_rank() == 0)
		cluster_filter(1, DAMAGE);
	for (size_t round = 0;; round++) {
		bool is_enough = link_to(world, !this_rank()).reconnections >= 10;

		CHECK_SUM(sum_start(world, MEDIUM, round, NULL));
		CHECK_AWAIT(tutti_agree(world, &is_enough, NULL));
		if (is_enough)
			break;
	}
	if (this_rank() == 0)
		cluster_filter(1, "");
	meet_driving(world);
}

Test(encryption, changed_bytes_never_reach_a_result)
{
	cluster_new(2, 1);
	cluster_need_filter(DAMAGE);
	RUN_ON("ab", sum_until_mended, .modes = BOTH_LOOPS);
}

static void disagree(void)
{
	tutti_group *world;
	tutti_encrypt encrypt = this_rank() ? TUTTI_ENCRYPT_OFF : TUTTI_ENCRYPT_DEFAULT;

	CHECK_STATUS(tutti_init(TUTTI_CONFIG(.encrypt = encrypt, .log = TUTTI_LOG_OFF), &world),
		     TUTTI_INVALID);
	CHECK_CONTAINS(tutti_last_error(), "TUTTI_ENCRYPT");
}

Test(encryption, ranks_that_disagree_fail_at_init)
{
	RUN(2, NULL, .raw = disagree);
}

static const struct auth_key secret = {.block = "the job's secret"};

static void open_pair(struct byte_stream *client, int *server)
{
	int ends[2];

	cr_assert_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
	*client = (struct byte_stream){.fd = ends[0]};
	*server = ends[1];
	cr_assert_eq(tls_start(client, &secret, true), 0);
}

/* Returns the errno with which the server receives a byte from the client, or 0. */
static int pass_a_byte(const struct auth_key *servers)
{
	struct byte_stream client, server = {0};
	char byte = 'x';
	int code = EAGAIN;

	open_pair(&client, &server.fd);
	cr_assert_eq(tls_start(&server, servers, false), 0);
	for (int turn = 0; turn < 2 && code == EAGAIN; turn++) {
		stream_send(&client, &(struct iovec){&byte, 1}, 1);
		code = stream_receive(&server, &(struct iovec){&byte, 1}, 1) == 1 ? 0 : errno;
	}
	tls_stop(&client);
	tls_stop(&server);
	return code;
}

Test(encryption, only_the_same_secret_opens_a_connection)
{
	cr_assert_eq(pass_a_byte(&secret), 0);
	cr_assert_eq(pass_a_byte(&(struct auth_key){.block = "another"}), EBADMSG);
}

static SSL_CTX *context_with_certificate(void)
{
	SSL_CTX *context = SSL_CTX_new(TLS_server_method());
	EVP_PKEY *key = EVP_EC_gen("P-256");
	X509 *certificate = X509_new();

	X509_gmtime_adj(X509_getm_notBefore(certificate), 0);
	X509_gmtime_adj(X509_getm_notAfter(certificate), 3600);
	cr_assert(X509_set_pubkey(certificate, key) && X509_sign(certificate, key, EVP_sha256()) &&
		  SSL_CTX_use_certificate(context, certificate) &&
		  SSL_CTX_use_PrivateKey(context, key));
	X509_free(certificate);
	EVP_PKEY_free(key);
	return context;
}

/* The server gets as far as to answer, and so shows what the client has offered. */
Test(encryption, the_key_exchange_is_ephemeral_and_a_certificate_cannot_replace_the_secret)
{
	SSL_CTX *context = context_with_certificate();
	SSL *server = SSL_new(context);
	struct byte_stream client;
	int fd;

	open_pair(&client, &fd);
	SSL_set_fd(server, fd);
	cr_assert_eq(tls_handshake(client.tls), EAGAIN);
	cr_assert_eq(SSL_get_error(server, SSL_accept(server)), SSL_ERROR_WANT_READ);
	cr_assert_eq(SSL_version(server), TLS1_3_VERSION);
	cr_assert_eq(SSL_get_negotiated_group(server), NID_X25519);
	cr_assert_eq(tls_handshake(client.tls), EBADMSG);
	tls_stop(&client);
	SSL_free(server);
	SSL_CTX_free(context);
}
