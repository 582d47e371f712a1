/* What a process group shares with its jobs, which may outlive it. */
#pragma once

#include "future.hpp"

#include <mutex>

namespace tutti
{

class GroupState
{
public:
	explicit GroupState(milliseconds initial_timeout) : timeout(initial_timeout)
	{
	}

	/* Keeps the failure of a job whose wait has already returned, for the group's next call. */
	void defer(const std::exception_ptr &error)
	{
		std::lock_guard lock(mutex_);

		if (!has_deferred_.exchange(true))
			deferred_ = error;
	}

	void throw_deferred()
	{
		if (!has_deferred_)
			return;

		std::lock_guard lock(mutex_);
		if (has_deferred_.exchange(false))
			std::rethrow_exception(std::exchange(deferred_, nullptr));
	}

	std::atomic<milliseconds> timeout;
	std::atomic<tutti_status> failure = TUTTI_OK; /* of the latest job that has failed */

private:
	std::atomic<bool> has_deferred_ = false;
	std::mutex mutex_; /* for deferred_ */
	std::exception_ptr deferred_;
};

} // namespace tutti
