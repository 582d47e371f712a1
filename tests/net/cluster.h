/* Hosts on switched networks, all of them namespaces. On network n, host h has the interface "ethN"
 * with the address 10.(n+1).0.(h+1). Its cable ends in "hHnN" on the switch "netN". */
#ifndef TESTS_NET_CLUSTER_H
#define TESTS_NET_CLUSTER_H

#include "tests/harness.h"

#include <string.h>

#define CLUSTER_MASTER "10.1.0.1"

enum {
	CLUSTER_HOSTS_MAX = 32,
	SWITCHES = -1 /* as a host: where the switches are */
};

/* Skips the test where namespaces cannot be made. */
void cluster_new(int count, int networks);

/* Limits what each host sends on a network to a rate such as "100mbit". Skips the test if the
 * kernel cannot. */
void cluster_shape(int network, const char *rate);

/* Runs a job with a rank for each letter of `places`, where 'a' is host 0 and 'A' host 26. The
 * further arguments are the body and other fields of struct job, except .before. */
#define RUN_ON(places, ...) \
	(cluster_place(places), RUN((int)strlen(places), __VA_ARGS__, .before = cluster_move_in))
void cluster_place(const char *places);
void cluster_move_in(void);

/* What every rank of the following jobs does once it is on its host, before tutti_init. */
extern void (*cluster_prepare)(void);

/* The rest is for ranks too. */

int host_of(int rank);

tutti_link_counters link_to(tutti_group *world, int peer);

/* Runs a shell command on a host, and checks that it succeeds. */
__attribute__((format(printf, 2, 3))) void on_host(int host, const char *format, ...);

/* Gives a host a firewall with these nftables rules for incoming packets, in place of its last.
 * "" lets everything pass. */
void cluster_filter(int host, const char *rules);
/* Skips the test if nftables refuses the rules. */
void cluster_need_filter(const char *rules);

/* Bytes, with all headers, that have passed this host's interface on a network. */
struct traffic {
	uint64_t received, sent;
};
struct traffic cluster_traffic(int network);

#endif
