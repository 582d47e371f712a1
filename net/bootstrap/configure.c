/* Combines the user's settings with the launcher's variables, and checks the result. */
#include "net/bootstrap/configure.h"

#include "net/bootstrap/kvs/kvs.h"
#include "net/bootstrap/launchers/launcher.h"

/* Finds mistakes that involve several settings, such as a RANK without a WORLD_SIZE. */
static tutti_status check_world(struct settings *settings, struct error *error)
{
	if (settings->rank != NO_RANK && !settings->size)
		return error_set(error, TUTTI_INVALID,
				 "RANK is %d but WORLD_SIZE is not set; set both, or neither for a "
				 "world of one",
				 settings->rank);
	if (settings->rank == NO_RANK && settings->size > 1 &&
	    (!settings->has_url || settings->store || settings->broadcast))
		return error_set(error, TUTTI_INVALID,
				 "WORLD_SIZE is %d but RANK is not set; give each process its own, "
				 "from 0 to %d",
				 settings->size, settings->size - 1);
	if (settings->has_url && !settings->size)
		return error_set(error, TUTTI_INVALID,
				 "TUTTI_URL is set but WORLD_SIZE is not; set it to the number of "
				 "ranks");
	if (settings->rank == NO_RANK && settings->size <= 1) {
		settings->rank = 0;
		settings->size = 1;
	}
	if (settings->rank >= settings->size)
		return error_set(error, TUTTI_INVALID,
				 "rank %d is outside the world: WORLD_SIZE is %d, so RANK must be "
				 "from 0 to %d",
				 settings->rank, settings->size, settings->size - 1);
	if (settings->kvs)
		return TUTTI_OK;
	if (settings->size > 1 && !settings->master_addr[0])
		return error_set(error, TUTTI_INVALID,
				 "MASTER_ADDR is not set; a world of %d needs the name or address "
				 "of rank 0's host",
				 settings->size);
	if (settings->size > 1 && !settings->master_port)
		return error_set(error, TUTTI_INVALID,
				 "MASTER_PORT is not set; a world of %d needs a free port on "
				 "rank 0's host",
				 settings->size);
	return TUTTI_OK;
}

tutti_status bootstrap_configure(struct settings *settings, struct error *error)
{
	if (launcher_complete(settings, error) != TUTTI_OK)
		return error->status;
	if (settings->store || settings->path[0])
		settings->kvs = &kvs_user_store;
	if (settings->broadcast)
		settings->kvs = &kvs_broadcast;
	return check_world(settings, error);
}
