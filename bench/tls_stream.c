/* A bare OpenSSL stream, against which Tutti's encrypted links are measured. It does not use Tutti.
 *
 *	tls_stream BYTES ITERATIONS FILE
 *
 * The process with RANK=0 listens on MASTER_ADDR, and sends BYTES to the other, which acknowledges
 * them. It writes the microseconds of each iteration to FILE.
 * The cipher is the one that Tutti uses.
 */
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
	PORT = 29400,
	KEY_BYTES = 32,
	WARM_UP = 2
};

static void check(bool holds, const char *what)
{
	if (holds)
		return;
	fprintf(stderr, "tls_stream: %s failed\n", what);
	exit(EXIT_FAILURE);
}

static unsigned server_key(SSL *ssl, const char *identity, unsigned char *key, unsigned capacity)
{
	(void)ssl, (void)identity, (void)capacity;
	memset(key, 1, KEY_BYTES);
	return KEY_BYTES;
}

static unsigned client_key(SSL *ssl, const char *hint, char *identity, unsigned identity_capacity,
			   unsigned char *key, unsigned capacity)
{
	(void)hint;
	snprintf(identity, identity_capacity, "bench");
	return server_key(ssl, identity, key, capacity);
}

static int open_socket(const char *host, bool listens)
{
	struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(PORT)};
	const struct sockaddr *any = (struct sockaddr *)&address;
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	check(fd >= 0 && inet_pton(AF_INET, host, &address.sin_addr) == 1, "opening a socket");
	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
	if (listens) {
		check(bind(fd, any, sizeof(address)) == 0 && listen(fd, 1) == 0, "listening");
		return accept(fd, NULL, NULL);
	}
	while (connect(fd, any, sizeof(address)))
		usleep(10000);
	return fd;
}

static SSL *open_stream(const char *host, bool listens)
{
	SSL_CTX *context = SSL_CTX_new(TLS_method());

	check(context && SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) &&
		      SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256"),
	      "setting up OpenSSL");
	SSL_CTX_set_psk_server_callback(context, server_key);
	SSL_CTX_set_psk_client_callback(context, client_key);

	SSL *ssl = SSL_new(context);
	check(ssl && SSL_set_fd(ssl, open_socket(host, listens)) &&
		      (listens ? SSL_accept(ssl) : SSL_connect(ssl)) == 1,
	      "the handshake");
	return ssl;
}

static void move(SSL *ssl, char *bytes, size_t size, bool sends)
{
	for (size_t at = 0, moved; at < size; at += moved)
		check(sends ? SSL_write_ex(ssl, bytes + at, size - at, &moved)
			    : SSL_read_ex(ssl, bytes + at, size - at, &moved),
		      "the transfer");
}

/* Left alone, the kernel often puts the two ends on one core. */
static void take_core(int index)
{
	cpu_set_t allowed, own;

	check(sched_getaffinity(0, sizeof(allowed), &allowed) == 0, "reading the affinity");
	CPU_ZERO(&own);
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &allowed) && index-- == 0)
			CPU_SET(cpu, &own);
	sched_setaffinity(0, sizeof(own), &own);
}

static double now_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

int main(int argc, char **argv)
{
	const char *rank = getenv("RANK"), *host = getenv("MASTER_ADDR");

	check(argc == 4 && rank && host, "reading the arguments");

	bool sends = strcmp(rank, "0") == 0;
	size_t size = strtoul(argv[1], NULL, 10);
	char *bytes = malloc(size);
	FILE *times = fopen(sends ? argv[3] : "/dev/null", "w");
	SSL *ssl = open_stream(host, sends);

	check(bytes && times, "preparing");
	take_core(sends);
	for (long i = -WARM_UP; i < strtol(argv[2], NULL, 10); i++) {
		memset(bytes, (int)i, size);
		move(ssl, bytes, 1, !sends);

		double start = now_us();
		move(ssl, bytes, size, sends);
		move(ssl, bytes, 1, !sends);
		if (i >= 0)
			fprintf(times, "%.1f\n", now_us() - start);
	}
	free(bytes);
	return fclose(times) ? EXIT_FAILURE : EXIT_SUCCESS;
}
