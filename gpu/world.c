/* The life of a world's part in devices, and a group's settings. */
#include "gpu/world.h"

#include "coll/backend.h"
#include "gpu/device_op.h"
#include "gpu/nccl/communicator.h"
#include "gpu/staging/copy.h"

#include <errno.h>

struct device_world *device_world_of(struct world *world, struct error *error)
{
	if (world->device)
		return world->device;

	struct device_world *made = memory_alloc(sizeof(*made));
	int code = made ? fences_open(&made->fences, &world->runtime->loop) : ENOMEM;
	if (code) {
		memory_free(made);
		error_system(error, code, "cannot watch a device");
		return NULL;
	}
	list_init(&made->streams);
	list_init(&made->launches);
	list_init(&made->communicators);
	return world->device = made;
}

void backend_stop(struct world *world)
{
	communicators_join(world->device);
	copy_streams_free(world->device);
	fences_close(&world->device->fences);
	memory_free(world->device);
}

tutti_status tutti_group_set_backend(tutti_group *group, tutti_backend backend)
{
	if (!group)
		return error_set(error_last(), TUTTI_INVALID, "%s: group is NULL", __func__);
	if (backend != TUTTI_BACKEND_AUTO && backend != TUTTI_BACKEND_STAGING &&
	    backend != TUTTI_BACKEND_NCCL)
		return error_set(error_last(), TUTTI_INVALID,
				 "backend is %d; it must be TUTTI_BACKEND_AUTO, STAGING or NCCL",
				 (int)backend);
	if (backend == TUTTI_BACKEND_NCCL && !tutti_nccl_available())
		return TUTTI_UNSUPPORTED;
	group->backend = backend;
	return TUTTI_OK;
}

tutti_backend tutti_group_backend(const tutti_group *group)
{
	return group ? group->backend : TUTTI_BACKEND_AUTO;
}

tutti_status tutti_group_check_launches(tutti_group *group, bool checked)
{
	if (!group)
		return error_set(error_last(), TUTTI_INVALID, "%s: group is NULL", __func__);
	runtime_lock(group->runtime);
	group->launches_unchecked = !checked;
	runtime_unlock(group->runtime);
	return TUTTI_OK;
}
