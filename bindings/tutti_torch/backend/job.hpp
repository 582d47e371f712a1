/* One call of the backend, from its post until its tensors hold the result.
 *
 * Taking or dropping a reference to a tensor can need the GIL, and so can a callback. So neither
 * happens inside Tutti, or under any lock here. */
#pragma once

#include "group_state.hpp"
#include "recorder.hpp"

#include <ATen/core/LegacyTypeDispatch.h>
#include <c10/util/ScopeExit.h>
#include <mutex>

namespace tutti
{

using Promise = c10::intrusive_ptr<c10::ivalue::Future>;

enum class Role {
	collective,
	send,
	open_ended, /* a receive, or what may hold one: it has no deadline */
};

class Job : public Staging
{
public:
	/* Once the future is done, delivers the result. Whoever comes first does it, and the others
	 * return at once. */
	void settle()
	{
		if (claimed_.exchange(true))
			return;
		try {
			at::AutoDispatchBelowADInplaceOrView no_autograd;

			check(future.get());
			for (const std::shared_ptr<Job> &job : earlier)
				job->await_settled();
			if (deliver)
				deliver(*this);
			copy_back();
		} catch (...) {
			error_ = std::current_exception();
			if (tutti_status status = tutti_test(future.get()))
				group->failure = status;
		}
		Recorder::get().retire(entry, !error_);
		earlier.clear();
		if (end_profile)
			end_profile();

		std::unique_lock lock(mutex_);
		bool promised = promise_.defined();
		if (error_ && unwatched_)
			group->defer(error_);
		settled_ = true;
		lock.unlock();
		settled_.notify_all();
		if (promised && !fails_quietly())
			fulfil();
	}

	/* For a job whose future is done. */
	void await_settled()
	{
		settle();
		settled_.wait(false);
	}

	bool poll()
	{
		origin.check();
		if (!claimed_ && tutti_test(future.get()) != TUTTI_PENDING)
			settle();
		return settled_;
	}

	/* Throws its failure. False if `limit` has passed. */
	bool wait(milliseconds limit)
	{
		origin.check();
		waiters++;

		auto waited = c10::make_scope_exit([&] { waiters--; });
		if (!wait_for(future.get(), limit))
			return false;
		await_settled();
		if (Promise promised = promise_if_any(); promised && !(error_ && exiting_thread))
			promised->wait();
		if (error_)
			std::rethrow_exception(error_);
		return true;
	}

	/* For a wait that returns before the job is done, so that the group's next call reports a
	 * failure. False if it is too late for that. */
	bool stop_watching()
	{
		std::lock_guard lock(mutex_);

		return unwatched_ = !settled_;
	}

	bool settled() const
	{
		return settled_;
	}

	std::exception_ptr error() const
	{
		return settled_ ? error_ : nullptr;
	}

	/* PyTorch's future for the results, made on demand since most calls need none. */
	Promise promise()
	{
		std::unique_lock lock(mutex_);

		if (promise_)
			return promise_;
		promised_to = runs_callbacks ? 0 : gettid();
		promise_ = c10::make_intrusive<c10::ivalue::Future>(
			c10::ListType::ofTensors(),
			stream ? std::vector{stream->device()} : std::vector<c10::Device>());

		bool late = settled_;
		lock.unlock();
		if (late)
			fulfil();
		return promise_;
	}

	Promise promise_if_any()
	{
		std::lock_guard lock(mutex_);

		return promise_;
	}

	Origin origin;
	std::shared_ptr<GroupState> group;
	uint64_t entry = Recorder::NO_ENTRY;
	Role role = Role::collective;
	Future future;
	std::atomic<int> waiters = 0;
	std::atomic<pid_t> promised_to = 0;        /* the thread that asked for the promise */
	std::vector<std::shared_ptr<Job>> earlier; /* that are done once this has succeeded */
	std::function<void(Job &)> deliver;        /* a result that the future owns */
	std::function<void()> end_profile;

private:
	/* A failure at exit must not wake a daemon thread that waits for the promise, for the
	 * reasons at stop_thread. It does have to wake a callback, for which the exit waits. */
	bool fails_quietly() const
	{
		return error_ && exiting_thread && !fulfilling;
	}

	void fulfil()
	{
		fulfilling++;

		auto done = c10::make_scope_exit([] { fulfilling--; });
		if (error_)
			promise_->setErrorIfNeeded(error_);
		else if (!promise_->completed())
			promise_->markCompleted(results);
	}

	static inline std::atomic<int> fulfilling; /* threads that may be inside a callback */

	std::atomic<bool> claimed_ = false, settled_ = false;
	std::exception_ptr error_;
	std::mutex mutex_; /* for the rest, and its order with settled_ */
	bool unwatched_ = false;
	Promise promise_;
};

} // namespace tutti
