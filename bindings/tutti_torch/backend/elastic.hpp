/* The group of all members of an elastic job. Each recovery makes a new one. */
#pragma once

#include "backend.hpp"

namespace tutti
{

class Elastic final : public Backend
{
public:
	using Backend::Backend;

	/* Founds the job that the environment describes, or waits until it admits this process. */
	static Ptr open(milliseconds timeout)
	{
		return around(std::make_shared<World>(timeout));
	}

	/* The group of the survivors and of the processes that were waiting. This one is closed. */
	Ptr recover()
	{
		Ptr next = around(World::recover(world()));

		abort();
		return next;
	}

	/* Whether a member is gone or has begun a recovery, or a process is waiting to join. */
	bool changed()
	{
		return world()->changed();
	}

	/* Whether an operation has failed for a reason that a recovery can remove. */
	bool can_recover() const
	{
		tutti_status status = state->failure;

		return status == TUTTI_PEER_LOST || status == TUTTI_ABORTED ||
		       status == TUTTI_TIMEOUT;
	}

	bool joined_late()
	{
		return tutti_joined_late(world()->group);
	}

private:
	static Ptr around(const std::shared_ptr<World> &world)
	{
		tutti_group *group = world->group;
		int64_t timeout = tutti_group_timeout(group);
		auto backend = make<Elastic>(tutti_rank(group), tutti_size(group), "world",
					     milliseconds(timeout == TUTTI_FOREVER ? 0 : timeout));

		backend->attach(world, group);
		return backend;
	}
};

} // namespace tutti
