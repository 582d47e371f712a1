/* Finds rank 0 under Slurm. The comment at the top of slurm.c describes how. */
#ifndef NET_BOOTSTRAP_LAUNCHERS_SLURM_H
#define NET_BOOTSTRAP_LAUNCHERS_SLURM_H

#include "net/socket/connector.h"

/* Chooses master_addr and master_port under plain srun, unless the user has set them. */
tutti_status slurm_complete(struct settings *settings, struct error *error);
/* Writes "JOB.STEP", or only "JOB" in a batch script, which has no step. */
void slurm_name_job(char name[JOB_NAME_SIZE]);
/* Sets slurm_nodes if MASTER_ADDR names one of the job's nodes, which DNS may not know. */
void slurm_note_master(struct settings *settings);
/* Makes a started connector also try the nodes in settings->slurm_nodes, if there are any. */
void slurm_extend_search(struct connector *connector, const struct settings *settings);

/* Copies one name of a node list such as "rack[2-3]node[08,11-14],login1", in which index 0 is
 * rack2node08. Returns false past the end of the list, or if the list is malformed. */
bool slurm_node_at(const char *list, size_t index, char name[HOST_NAME_SIZE]);

#endif
