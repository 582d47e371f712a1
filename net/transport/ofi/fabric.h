/* A rank's one libfabric endpoint, with its completion queue and its buffers for incoming messages.
 * Functions that return an int return 0 or one of libfabric's error numbers, which are positive. */
#ifndef NET_TRANSPORT_OFI_FABRIC_H
#define NET_TRANSPORT_OFI_FABRIC_H

#include "net/transport/ofi/provider.h"

#include <rdma/fi_domain.h>
#include <rdma/fi_eq.h>

enum {
	FABRIC_RECEIVES = 64, /* are posted at a time; the provider buffers any further messages */
	FABRIC_COMPLETIONS = 16, /* are read at a time */
};

struct fabric;

/* A posted operation. The provider owns it and its buffer until `done` is called. No provider can
 * cancel a send or a write, and one to a dead peer may never complete. */
struct fabric_op {
	struct fi_context2 context;
	void (*done)(struct fabric *, struct fabric_op *, size_t bytes, int code);
};

struct fabric_receive {
	struct fabric_op op;
	struct list unposted;
	char *buffer;
};

struct fabric {
	/* The message is valid only during the call. */
	void (*arrived)(struct fabric *, const char *message, size_t bytes);
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *addresses;
	struct fid_cq *queue;
	struct fid_ep *endpoint;
	int wait_fd;  /* readable when there may be completions, or -1 if the provider has none */
	bool ordered; /* writes and messages take effect in the order in which they are posted */

	char *buffers;
	struct fid_mr *buffers_region;
	struct fabric_receive receives[FABRIC_RECEIVES];
	struct list unposted;
	struct fi_cq_msg_entry completions[FABRIC_COMPLETIONS];
	unsigned next, count; /* the completions that have been read and not handled */
};

/* The fabric must be zeroed, apart from `arrived`. Call fabric_close after a failure too. */
tutti_status fabric_open(struct fabric *fabric, const union address *own, struct error *error);
/* Abandons all operations. Their regions must then be closed before fabric_close. */
void fabric_stop(struct fabric *fabric);
void fabric_close(struct fabric *fabric);

/* Handles completions until one of them has added to `tasks`. True if there were any. */
bool fabric_poll(struct fabric *fabric, const struct list *tasks);
/* Whether it is safe to sleep on `wait_fd`. This also clears a stale readiness of it. */
bool fabric_may_sleep(struct fabric *fabric);

/* Registers memory. `access` is FI_REMOTE_WRITE, which gets a key that cannot be guessed if the
 * provider lets it be chosen, or else local access, for which the region may be NULL. */
int fabric_register(struct fabric *fabric, const void *memory, size_t bytes, uint64_t access,
		    struct fid_mr **region);
/* Closes the region, if there is one, and sets it to NULL. */
void fabric_deregister(struct fid_mr **region);

static inline void *fabric_descriptor(struct fid_mr *region)
{
	return region ? fi_mr_desc(region) : NULL;
}

#endif
