/* The public calls that choose and query a group's device backend. */
#include "gpu/device_op.h"

tutti_status tutti_group_set_backend(tutti_group *group, tutti_backend backend)
{
	if (!group)
		return error_set(error_last(), TUTTI_INVALID, "%s: group is NULL", __func__);
	if (backend != TUTTI_BACKEND_AUTO && backend != TUTTI_BACKEND_STAGING &&
	    backend != TUTTI_BACKEND_NCCL && backend != TUTTI_BACKEND_IPC)
		return error_set(
			error_last(), TUTTI_INVALID,
			"backend is %d; it must be TUTTI_BACKEND_AUTO, STAGING, NCCL or IPC",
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
