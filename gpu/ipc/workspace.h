/* A workspace is device memory that the other ranks can map. Users' buffers are never mapped, so
 * they may come from any allocator, and no peer touches them. Workspaces are cached until the
 * process ends, because CUDA forbids freeing one that a peer has mapped. */
#ifndef GPU_IPC_WORKSPACE_H
#define GPU_IPC_WORKSPACE_H

#include "gpu/cuda/device.h"

/* What the other ranks need to map a workspace. */
struct workspace_address {
	CUipcMemHandle handle;
	CUuuid device;
	uint64_t process; /* a random number; CUDA cannot open a handle in its own process */
	uint64_t memory, bytes;
};

struct workspace {
	struct workspace_address address;
	struct device *device;
	struct workspace *next; /* while it is cached */
};

/* Sets *taken to a workspace that suits `bytes`, and may be smaller. It is NULL if the process has
 * reached its limit, or the device has no memory left. Returns false if the device cannot share
 * memory. */
bool workspace_take(struct device *device, size_t bytes, struct workspace **taken,
		    struct error *error);
/* Makes no driver call. It sets *workspace to NULL, and ignores NULL. */
void workspace_return(struct workspace **workspace);

/* A list of the workspaces of other processes that have been mapped. */
struct mapping;

/* Returns the address at which `own`'s device reads another workspace, or NULL if it cannot. */
char *workspace_map(struct mapping **mappings, const struct workspace *own,
		    const struct workspace_address *other, struct error *error);
void workspaces_unmap(struct mapping *mappings);

#endif
