/* Slurm's names for nodes. */
#ifndef NET_BOOTSTRAP_SLURM_H
#define NET_BOOTSTRAP_SLURM_H

#include "runtime/config/settings.h"

/* Copies one name of a list like "rack[2-3]node[08,11-14],login1", whose first is rack2node08.
 * False past the end of the list, and where it is malformed. */
bool slurm_node_at(const char *list, size_t index, char name[HOST_NAME_SIZE]);

/* A node's name need not be a host name. This asks scontrol about `nodes`, which are separated by
 * commas, and calls `found` with each one's name and NodeAddr. It blocks. */
void slurm_find_addresses(const char *nodes,
			  void (*found)(const char *node, const char *address, void *arg),
			  void *arg);

#endif
