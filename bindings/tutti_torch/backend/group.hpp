/* The life of a process group: its Tutti group, the one way in which it posts a job, and its end.
 */
#pragma once

#include "work.hpp"
#include "world.hpp"

#include <numeric>
#include <torch/csrc/distributed/c10d/Backend.hpp>

namespace tutti
{

using WorkPtr = c10::intrusive_ptr<c10d::Work>;
using Jobs = std::vector<std::shared_ptr<Job>>;

/* What becomes of a group's collectives and sends when it is closed. */
enum class PendingWork {
	wait,
	wait_briefly, /* and then continue */
	continues,    /* in the background, with the world kept open for it */
	abort,
};

class Group : public c10d::Backend
{
public:
	/* It takes no calls until it is attached to a world. */
	Group(int rank, int size, const std::string &name, milliseconds timeout)
	    : c10d::Backend(rank, size), state(std::make_shared<GroupState>(timeout)),
	      options(c10::make_intrusive<Options>("tutti", timeout)),
	      name_(name.substr(0, TUTTI_NAME_MAX))
	{
		init();
	}

	/* Not in the destructor, which a weak reference would put off. */
	void release_resources() override
	{
		close(PendingWork::continues);
	}

	~Group() override
	{
		Group::close(PendingWork::continues);
	}

	const std::string getBackendName() const override
	{
		return "tutti";
	}

	c10::intrusive_ptr<Options> getBackendOptions() override
	{
		return c10::make_intrusive<Options>("tutti", state->timeout.load());
	}

	void setTimeout(milliseconds timeout) override
	{
		state->timeout = options->timeout = timeout;
	}

	void setSequenceNumberForGroup() override
	{
		/* Every rank counts from 0. */
	}

	uint64_t getSequenceNumberForGroup() override
	{
		return collectives_;
	}

	void enableCollectivesTiming() override
	{
		/* As in Gloo, the profiler is all the timing that there is. */
	}

	void shutdown() override
	{
		if (!may_be_failing()) {
			close(PendingWork::wait);
		} else if (close(PendingWork::wait_briefly)) {
			pybind11::gil_scoped_acquire gil;

			exit_module().attr("warn_of_pending_work")();
		}
	}

	void abort() override
	{
		close(PendingWork::abort);
	}

	/* Receives are aborted once no other work is pending, since nothing may ever come for them.
	 * Until then, a peer may need them to finish its own sends. True if work continues. */
	virtual bool close(PendingWork pending)
	{
		if (origin_.inherited())
			return false;

		std::unique_lock lock(mutex_);
		tutti_group *group = std::exchange(group_, nullptr);
		lock.unlock();
		for (int users; (users = users_) != 0;)
			users_.wait(users);

		Jobs jobs = unsettled();
		std::exception_ptr interrupt;
		bool continues = false;
		try {
			continues = pending != PendingWork::abort && !drain(jobs, pending);
		} catch (...) {
			interrupt = std::current_exception();
		}
		for (const std::shared_ptr<Job> &job : jobs) {
			if (!continues)
				tutti_abort(job->future.get());
			else if (group)
				Finisher::get().follow(job, job->role == Role::open_ended ? nullptr
											  : world_);
		}
		if (group) {
			if (group != world_->group)
				tutti_group_release(group);
			world_.reset();
		}
		for (const std::shared_ptr<Job> &job : jobs)
			if (!exiting_thread && !continues)
				job->poll();
		if (interrupt)
			std::rethrow_exception(interrupt);
		return continues;
	}

	/* Fails the group's work on every rank, so that none waits for one that has moved on. */
	void revoke()
	{
		tutti_group_revoke(Use(*this).group, "it is recovering from a fault");
		revoked = true;
	}

	std::vector<int> lost_ranks()
	{
		return ranks_gone(Use(*this).group);
	}

	bool is_open()
	{
		std::lock_guard lock(mutex_);

		return group_;
	}

	/* Calls start at once, whether coalesced or not. This only gives them one Work. */
	void startCoalescing() override
	{
		std::lock_guard lock(mutex_);

		TORCH_CHECK(!coalesced_, "coalescing has been started already");
		coalesced_.emplace();
	}

	WorkPtr endCoalescing() override
	{
		std::unique_lock lock(mutex_);
		TORCH_CHECK(coalesced_, "coalescing has not been started");
		Jobs jobs = *std::exchange(coalesced_, std::nullopt);
		lock.unlock();

		return post(COALESCED, {}, {}, [&](Call &call) {
			for (const std::shared_ptr<Job> &job : jobs)
				call.add(tutti_retain(job->future.get()));
			call.job.earlier = jobs;
		});
	}

	const std::shared_ptr<GroupState> state;
	std::atomic<bool> revoked = false; /* by this rank */
	/* As with Gloo, Python reads the timeout here, and writes the members' global ranks. */
	const c10::intrusive_ptr<Options> options;

protected:
	/* Opens the group. `group` is the world's own, or one that this takes over. */
	void attach(std::shared_ptr<World> world, tutti_group *group)
	{
		std::lock_guard lock(mutex_);

		world_ = std::move(world);
		group_ = group;
		names_ = nullptr;
		state->failure = TUTTI_OK;
	}

	/* Without a fault there is no revoke, since it could fail a slower rank's last operation.
	 */
	void abort_for_successor()
	{
		if (is_open() && (state->failure != TUTTI_OK || !lost_ranks().empty()))
			revoke();
		abort();
	}

	const std::string &name() const
	{
		return name_;
	}

	std::vector<uint64_t> global_ranks() const
	{
		std::vector<uint64_t> ranks = options->global_ranks_in_group;

		if (std::ssize(ranks) != size_) {
			ranks.resize(size_);
			std::iota(ranks.begin(), ranks.end(), 0);
		}
		return ranks;
	}

	/* What a method works with. It first checks and stages its tensors, and then starts one of
	 * Tutti's operations, or several. */
	class Call
	{
	public:
		Call(Job &staged, tutti_group *handle, milliseconds timeout)
		    : job(staged), group(handle)
		{
			options_.size = sizeof(options_);
			options_.timeout_ms = timeout_ms(timeout);
		}

		template <typename Operation, typename... Arguments>
		void start(Operation operation, Arguments... arguments)
		{
			if (futures_.empty())
				job.check_outputs();
			options_.stream = job.stream ? job.stream->native_handle() : nullptr;
			add(operation(group, arguments..., &options_));
		}

		void compress(tutti_compression compression, void *residual)
		{
			options_.compression = compression;
			options_.residual = static_cast<float *>(residual);
		}

		void add(tutti_future *future)
		{
			futures_.push_back(future);
		}

		/* Gives the job the future of all that was started. */
		void finish()
		{
			if (futures_.size() == 1) {
				job.future.reset(futures_[0]);
				return;
			}
			job.future.reset(tutti_all(group, futures_.data(), futures_.size()));
			for (tutti_future *future : futures_)
				tutti_release(future);
		}

		/* An invalid collective keeps its place in the call order, and the other ranks see
		 * it aborted. So one rank's bad argument pairs no two different calls. */
		void forfeit()
		{
			for (size_t i = futures_.size(); i < operations; i++)
				add(tutti_broadcast(group, nullptr, 1, TUTTI_U8, 0, nullptr));
		}

		Job &job;
		tutti_group *const group;
		size_t operations = 1; /* that the call starts on a rank where it is valid */

	private:
		tutti_options options_{};
		c10::SmallVector<tutti_future *, 2> futures_;
	};

	/* A timeout that is not positive is the group's. */
	c10::intrusive_ptr<Work> post(const Label &label, const Tensors &inputs,
				      milliseconds timeout,
				      c10::function_ref<void(Call &)> describe)
	{
		auto work = c10::make_intrusive<Work>(rank_, label, inputs, state);
		bool collective = work->job->role == Role::collective;

		if (timeout.count() <= 0)
			timeout = state->timeout;
		if (work->job->role == Role::open_ended) {
			timeout = {};
			work->subject = "the wait on group '" + name_ + "'";
		}

		Recorder::Stack stack = collective ? Recorder::get().stack() : nullptr;
		Use use(*this);
		Call call(*work->job, use.group, timeout);
		uint64_t sequence = collectives_ += collective;
		try {
			at::AutoDispatchBelowADInplaceOrView no_autograd;

			state->throw_deferred();
			describe(call);
		} catch (...) {
			if (collective)
				call.forfeit();
			call.finish();
			work->abort();
			throw;
		}
		call.finish();
		if (collective)
			work->job->entry = Recorder::get().record(
				std::move(use.names), sequence, label.title, inputs,
				work->job->results, timeout, std::move(stack));
		remember(work->job);
		return work;
	}

	/* The jobs that have not been settled. */
	Jobs unsettled()
	{
		Jobs jobs;
		{
			std::lock_guard lock(mutex_);

			for (const std::weak_ptr<Job> &posted : posted_)
				jobs.push_back(posted.lock());
		}
		std::erase_if(jobs, [](const auto &job) { return !job || job->settled(); });
		return jobs;
	}

	std::vector<int> world_ranks(const std::vector<int> &ranks)
	{
		Use use(*this);
		std::vector<int> translated;

		for (int rank : ranks)
			translated.push_back(tutti_group_translate(use.group, rank, world_->group));
		return translated;
	}

	std::shared_ptr<World> world()
	{
		Use use(*this);

		return world_;
	}

private:
	/* Keeps the group from being closed, without holding the lock over any work on tensors. */
	struct Use {
		explicit Use(Group &used) : owner(used)
		{
			owner.origin_.check();
			if (is_abandoned_thread())
				stop_thread();

			std::lock_guard lock(owner.mutex_);
			if (!(group = owner.group_))
				raise(TUTTI_ABORTED, "process group '" + owner.name_ +
							     "' has been shut down or aborted, or "
							     "has not been configured yet");
			/* PyTorch sets it after the group is made, and tells no backend. */
			if (!owner.names_ || owner.names_->description != owner.pg_desc_)
				owner.describe();
			names = owner.names_;
			owner.users_++;
		}

		~Use()
		{
			if (--owner.users_ == 0)
				owner.users_.notify_all();
		}

		Group &owner;
		std::shared_ptr<const GroupNames> names;
		tutti_group *group;
	};

	void describe()
	{
		static std::atomic<size_t> described;

		names_ = std::make_shared<GroupNames>(
			GroupNames{described++, pg_uid_, pg_desc_, global_ranks()});
		if (pg_desc_ != "undefined" && pg_desc_ != "default_pg")
			tutti_group_set_description(
				group_, pg_desc_.substr(0, TUTTI_DESCRIPTION_MAX).c_str());
	}

	void remember(const std::shared_ptr<Job> &job)
	{
		std::lock_guard lock(mutex_);

		if (posted_.size() >= prune_at_) {
			std::erase_if(posted_, [](const auto &posted) { return posted.expired(); });
			prune_at_ = 2 * posted_.size() + 16;
		}
		posted_.push_back(job);
		if (coalesced_)
			coalesced_->push_back(job);
	}

	/* Needs the GIL. */
	static pybind11::module_ exit_module()
	{
		return pybind11::module_::import("tutti._exit");
	}

	/* A rank that is failing must not wait for collectives that its peers may never join. */
	bool may_be_failing()
	{
		if (origin_.inherited() || unsettled().empty() || !Py_IsInitialized())
			return false;

		pybind11::gil_scoped_acquire gil;
		return handles_signal || exit_module().attr("may_be_failing")().cast<bool>();
	}

	static milliseconds short_wait()
	{
		pybind11::gil_scoped_acquire gil;

		return milliseconds(std::lround(
			1000 * exit_module().attr("SHORT_WAIT_SECONDS").cast<double>()));
	}

	/* False if a collective or a send is still pending afterwards. One that another thread
	 * waits for is left to that thread, which may be a daemon whose peer never answers. */
	static bool drain(const Jobs &jobs, PendingWork pending)
	{
		using clock = std::chrono::steady_clock;
		bool briefly = pending == PendingWork::wait_briefly;
		bool drained = true;
		auto deadline = clock::now() + (briefly ? short_wait() : milliseconds());

		for (const std::shared_ptr<Job> &job : jobs) {
			auto left = std::chrono::ceil<milliseconds>(deadline - clock::now());
			tutti_future *future = job->future.get();

			if (job->role == Role::open_ended || tutti_test(future) != TUTTI_PENDING)
				continue;
			while (pending == PendingWork::wait && !job->waiters &&
			       !wait_for(future, SLICE))
				;
			if (pending != PendingWork::wait && left.count() > 0)
				wait_for(future, left);
			drained &= tutti_test(future) != TUTTI_PENDING;
		}
		return drained;
	}

	const std::string name_;
	Origin origin_;
	std::atomic<uint64_t> collectives_ = 0;
	std::atomic<int> users_ = 0;
	std::shared_ptr<World> world_;

	std::mutex mutex_;             /* for the rest */
	tutti_group *group_ = nullptr; /* until it is closed */
	std::shared_ptr<const GroupNames> names_;
	std::vector<std::weak_ptr<Job>> posted_;
	size_t prune_at_ = 0;
	std::optional<Jobs> coalesced_;
};

} // namespace tutti
