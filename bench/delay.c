/* delay MICROSECONDS INTERFACE NAMESPACE... is a switch that holds every packet back for that long,
 * for kernels without netem. It gives each network namespace, which is a file, a TAP interface, and
 * prints "up". The last byte of a MAC address is its host's place in the list. It ends when its
 * input does. cluster.py and a test run it. */
#include <errno.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <linux/virtio_net.h>
#include <net/ethernet.h>
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

enum {
	HOSTS_MAX = 64,
	PACKET_BYTES = 66 << 10, /* TCP's segments stay joined, which makes the switch cheap */
	SECOND = 1000000000,
};

struct packet {
	struct packet *next;
	int64_t due;
	int from;
	size_t size;
	unsigned char data[];
};

static struct pollfd ports[HOSTS_MAX + 1]; /* and then the input */
static int hosts;
static struct packet *oldest, **end = &oldest;

static void check(bool holds, const char *action)
{
	if (holds)
		return;
	printf("cannot %s: %s\n", action, strerror(errno));
	exit(EXIT_FAILURE);
}

static int64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * SECOND + now.tv_nsec;
}

static int open_port(const char *interface, const char *namespace)
{
	struct ifreq request = {.ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR};

	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", interface);
	check(setns(open(namespace, O_RDONLY), CLONE_NEWNET) == 0, "enter a namespace");

	int fd = open("/dev/net/tun", O_RDWR | O_NONBLOCK);
	check(fd >= 0, "open /dev/net/tun");
	check(ioctl(fd, TUNSETIFF, &request) == 0 &&
		      ioctl(fd, TUNSETOFFLOAD, TUN_F_CSUM | TUN_F_TSO4) == 0,
	      "make a TAP interface");
	return fd;
}

static void receive(int from, int64_t delay_ns)
{
	for (;;) {
		struct packet *packet = malloc(sizeof(*packet) + PACKET_BYTES);
		check(packet, "hold a packet");

		ssize_t size = read(ports[from].fd, packet->data, PACKET_BYTES);
		if (size <= 0) {
			free(packet);
			return;
		}
		*packet = (struct packet){NULL, now_ns() + delay_ns, from, (size_t)size};
		*end = realloc(packet, sizeof(*packet) + packet->size);
		check(*end, "hold a packet");
		end = &(*end)->next;
	}
}

/* Like a real switch, it drops a packet that a port does not take. */
static void forward_oldest(void)
{
	struct packet *packet = oldest;
	const unsigned char *to = packet->data + sizeof(struct virtio_net_hdr);
	bool to_all = to[0] & 1;

	for (int host = 0; host < hosts; host++)
		if (to_all ? host != packet->from : host == to[ETH_ALEN - 1])
			(void)!write(ports[host].fd, packet->data, packet->size);
	if (!(oldest = packet->next))
		end = &oldest;
	free(packet);
}

int main(int argc, char **argv)
{
	hosts = argc - 3;
	errno = EINVAL;
	check(hosts > 0 && hosts <= HOSTS_MAX,
	      "read the arguments MICROSECONDS INTERFACE NAMESPACE...");

	int64_t delay_ns = strtoll(argv[1], NULL, 10) * 1000;
	for (int host = 0; host < hosts; host++)
		ports[host] = (struct pollfd){open_port(argv[2], argv[3 + host]), POLLIN, 0};
	ports[hosts] = (struct pollfd){STDIN_FILENO, POLLIN, 0};
	puts("up");
	fflush(stdout);
	while (!ports[hosts].revents) {
		int64_t left = oldest ? oldest->due - now_ns() : SECOND;

		if (left <= 0)
			forward_oldest();
		left = left < 0 ? 0 : left;
		ppoll(ports, (nfds_t)hosts + 1, &(struct timespec){left / SECOND, left % SECOND},
		      NULL);
		for (int host = 0; host < hosts; host++)
			if (ports[host].revents)
				receive(host, delay_ns);
	}
	return EXIT_SUCCESS;
}
