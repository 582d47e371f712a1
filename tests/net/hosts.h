/* Network namespaces as hosts, cut off from everything else. They vanish with the test. */
#ifndef TESTS_NET_HOSTS_H
#define TESTS_NET_HOSTS_H

#include <stdbool.h>

/* Moves this thread to a new host that has only loopback, and returns a descriptor for host_enter.
 * Skips the test without the privilege. */
int host_new(void);

/* Runs `ip` on the present host. Skips the test if that fails. */
#define HOST_IP(...) host_ip((const char *const[]){"ip", __VA_ARGS__, NULL})
void host_ip(const char *const *arguments);

/* Makes two hosts whose interfaces "wire" are 10.1.0.1 and 10.1.0.2, with a cable between them. */
void hosts_new_pair(int hosts[2]);

/* These need no Criterion, so a rank may call them. */

bool host_enter(int host);
/* Switches the present host's "wire" on or off. */
bool host_set_wire(bool up);
/* From now on this thread sees that /etc/hosts, and a DNS server at 127.0.0.1 and no other. */
bool host_set_names(const char *hosts_file);

#endif
