/* A rank's settings: tutti_config over the environment over the defaults, checked. */
#ifndef RUNTIME_CONFIG_SETTINGS_H
#define RUNTIME_CONFIG_SETTINGS_H

#include "runtime/base/error.h"
#include "runtime/base/log.h"

#include <net/if.h>
#include <tutti/world.h>

#define MPI_FAMILIES "openmpi", "mpich" /* the names that TUTTI_MPI_PLUGIN accepts */

enum {
	WORLD_SIZE_MAX = 65536,
	HOST_NAME_SIZE = 256,
	JOB_NAME_SIZE = 129,
	SETTING_MAX = 1024, /* bytes in any value */
	RAILS_MAX = 8,      /* interfaces in TUTTI_IFNAME, and so TCP connections to one peer */
	NO_RANK = -1        /* until the launcher or the order of arrival gives one */
};

/* The range includes both ends. If both are 0, the kernel chooses a port. */
struct port_range {
	int first, last;
};

struct interfaces {
	unsigned count; /* 0 to choose automatically */
	char names[RAILS_MAX][IF_NAMESIZE];
};

/* Defaults are resolved, so no enum here has its DEFAULT value. */
struct settings {
	int rank, size; /* the size is 0 in a process that can only join a running job */
	bool alone;     /* the program or the user has asked for a world of one */
	char master_addr[HOST_NAME_SIZE]; /* like the port, unused in a world of one */
	int master_port;
	struct interfaces interfaces;
	char address[HOST_NAME_SIZE]; /* at which peers reach this rank, or "" */
	struct port_range ports;
	tutti_transport transport;
	tutti_loop loop;
	tutti_progress progress;
	tutti_encrypt encrypt;
	tutti_elastic elastic;
	tutti_backend backend;
	size_t pinned_limit;         /* bytes */
	int64_t timeout_ms;          /* positive, or TUTTI_FOREVER */
	int64_t host_timeout_ms;     /* positive, and finite */
	char token[SETTING_MAX + 1]; /* or "" */
	struct log log;
	char trace[SETTING_MAX + 1]; /* a directory, or "" */
	char job[JOB_NAME_SIZE];

	const char *launcher; /* its name, or NULL */
	bool launched_here;   /* the launcher has started `size` ranks, all on this host */
	bool one_host;        /* those ranks are the whole world, so loopback is enough */
	/* If master_addr is a node of Slurm's, the nodes on which rank 0 may be; else "". */
	char slurm_nodes[SETTING_MAX + 1];
	/* Where rank 0 publishes its address, or NULL if that is master_addr and master_port. */
	const struct kvs_class *kvs;
	tutti_broadcast_callback *broadcast;
	void *broadcast_arg;
	tutti_store *store;
	bool has_url;               /* so a rank may be left to the order of arrival */
	char path[SETTING_MAX + 1]; /* of a file:// URL, or "" */

	/* A transport that bootstraps the job itself, or NULL. With one, the rank and the size may
	 * be unset until net_prepare. */
	const struct transport *sole_transport;
	const void *transport_data; /* belongs to that transport */
	const void *mpi_comm;
	char mpi_plugin[SETTING_MAX + 1]; /* a family, a path or "" */
	bool progress_chosen;             /* by the user */

	struct connectivity *connectivity; /* the doctor's probes, which init runs, or NULL */
};

static inline bool settings_are_elastic(const struct settings *settings)
{
	return settings->elastic == TUTTI_ELASTIC_ON;
}

/* A field of `config`, which may be NULL, overrides its variable, and that overrides the default.
 * The launcher's variables are not read here: see net_configure. */
tutti_status settings_read(struct settings *settings, const tutti_config *config,
			   struct error *error);

#endif
