/* Closing every process group at the end of the process. tutti/_exit.py says when and how. */
#pragma once

#include "group.hpp"

namespace tutti
{

/* Weak references to this process's groups, including those that PyTorch has split or merged. */
class OpenGroups
{
public:
	static OpenGroups &get()
	{
		return *instance;
	}

	/* In a forked child, where the lock may have been held at the fork. */
	static void forget()
	{
		instance = new OpenGroups;
	}

	void add(const c10::intrusive_ptr<Group> &group)
	{
		std::lock_guard lock(mutex_);

		if (groups_.size() >= prune_at_) {
			std::erase_if(groups_, [](const auto &weak) { return weak.expired(); });
			prune_at_ = 2 * groups_.size() + 16;
		}
		groups_.emplace_back(group);
	}

	/* From here on, other threads stop when they wait for a group or call one. A wait for a
	 * promise is not ours to stop, so the jobs whose promises daemon threads hold are aborted.
	 */
	void close_at_exit(PendingWork pending, const std::set<pid_t> &daemons)
	{
		std::unique_lock lock(mutex_);
		auto groups = std::exchange(groups_, {});
		lock.unlock();

		exiting_thread = gettid();
		for (const auto &weak : groups)
			if (c10::intrusive_ptr<Group> group = weak.lock())
				group->close(pending);
		Finisher::get().abort_if([&](const Job &job) {
			return pending == PendingWork::abort || daemons.contains(job.promised_to);
		});
	}

private:
	static OpenGroups *instance;

	std::mutex mutex_;
	std::vector<c10::weak_intrusive_ptr<Group>> groups_;
	size_t prune_at_ = 0;
};

inline OpenGroups *OpenGroups::instance = new OpenGroups;

} // namespace tutti
