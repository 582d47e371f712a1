/* PyTorch's handle on a job. The job goes on without it. */
#pragma once

#include "finisher.hpp"

#include <ATen/record_function.h>
#include <torch/csrc/distributed/c10d/Work.hpp>

namespace tutti
{

/* What a call is to PyTorch and its profiler. */
struct Label {
	c10d::OpType type;
	const char *title;
	Role role = Role::collective;
};

constexpr Label BARRIER{c10d::OpType::BARRIER, "tutti:barrier"};
constexpr Label BROADCAST{c10d::OpType::BROADCAST, "tutti:broadcast"};
constexpr Label ALLREDUCE{c10d::OpType::ALLREDUCE, "tutti:all_reduce"};
constexpr Label SPARSE{c10d::OpType::_ALLREDUCE_SPARSE, "tutti:sparse_all_reduce"};
constexpr Label REDUCE{c10d::OpType::REDUCE, "tutti:reduce"};
constexpr Label ALLGATHER{c10d::OpType::ALLGATHER, "tutti:all_gather"};
constexpr Label GATHER{c10d::OpType::GATHER, "tutti:gather"};
constexpr Label SCATTER{c10d::OpType::SCATTER, "tutti:scatter"};
constexpr Label REDUCE_SCATTER{c10d::OpType::REDUCE_SCATTER, "tutti:reduce_scatter"};
constexpr Label ALLTOALL{c10d::OpType::ALLTOALL, "tutti:all_to_all"};
constexpr Label SEND{c10d::OpType::SEND, "tutti:send", Role::send};
constexpr Label RECV{c10d::OpType::RECV, "tutti:recv", Role::open_ended};
constexpr Label RECV_ANY{c10d::OpType::RECVANYSOURCE, "tutti:recvAnySource", Role::open_ended};
constexpr Label COALESCED{c10d::OpType::COALESCED, "tutti:coalesced", Role::open_ended};

class Work : public c10d::Work
{
public:
	Work(int rank, const Label &label, const Tensors &inputs, std::shared_ptr<GroupState> group)
	    : c10d::Work(rank, label.type, at::hasCallbacks() ? label.title : nullptr,
			 at::hasCallbacks() ? std::optional(inputs) : std::nullopt)
	{
		job->end_profile = std::exchange(recordFunctionEndCallback_, nullptr);
		job->role = label.role;
		job->group = std::move(group);
	}

	/* Not in the destructor, which a weak reference would put off. */
	void release_resources() override
	{
		if (job && job->future && !job->origin.inherited())
			follow();
		job.reset();
	}

	~Work() override
	{
		Work::release_resources();
	}

	bool wait(milliseconds timeout) override
	{
		if (timeout.count() <= 0 && leave_to_stream())
			return true;

		milliseconds limit = timeout.count() > 0 ? timeout : patience();
		if (job->wait(limit))
			return true;
		if (timeout.count() > 0)
			raise(TUTTI_TIMEOUT,
			      c10::str("the wait for ", tutti_future_name(job->future.get()),
				       " timed out after ", limit.count(), " ms; it goes on"));
		abort();
		if (tutti_wait(job->future.get(), TUTTI_FOREVER) != TUTTI_ABORTED)
			return job->wait({});
		job->await_settled();
		job->group->failure = TUTTI_TIMEOUT;
		raise(TUTTI_TIMEOUT, c10::str(subject, " timed out after ", limit.count(), " ms"));
	}

	/* With any backend, it blocks only until the operation's last device work is enqueued. */
	void blockCurrentStream() override
	{
		job->origin.check();
		if (!job->stream || job->has_copies()) {
			wait({});
			return;
		}

		c10::Stream stream = current_stream(job->stream->device());
		if (tutti_status status =
			    tutti_stream_wait(job->future.get(), stream.native_handle()))
			raise(status, tutti_last_error());
	}

	bool isCompleted() override
	{
		return job->poll();
	}

	bool isSuccess() const override
	{
		return !job->error();
	}

	std::exception_ptr exception() const override
	{
		return job->error();
	}

	int sourceRank() const override
	{
		TORCH_CHECK(c10d::isP2POp(opType_) && job->poll() && !job->error(),
			    "only a receive that has succeeded has a source rank");
		return tutti_future_source(job->future.get());
	}

	Tensors result() override
	{
		TORCH_CHECK(job->poll(), "the work must be completed before it has a result");
		if (std::exception_ptr error = job->error())
			std::rethrow_exception(error);
		return job->results;
	}

	void abort() override
	{
		job->origin.check();
		tutti_abort(job->future.get());
	}

	Promise getFuture() override
	{
		job->origin.check();

		Promise promise = job->promise();
		follow();
		return promise;
	}

	uint64_t getSequencenumber() const override
	{
		return tutti_future_sequence(job->future.get());
	}

	std::shared_ptr<Job> job = std::make_shared<Job>();
	std::string subject; /* of the message if a receive's patience runs out */

private:
	/* The ranks settle the backend in one exchange, which takes less than this on one host. */
	static constexpr std::chrono::microseconds BACKEND_SPIN{200};

	/* A receive may be posted long before its message is due. So, as in Gloo, the group's
	 * timeout limits the wait for it. */
	milliseconds patience() const
	{
		return job->role == Role::open_ended ? job->group->timeout.load() : milliseconds();
	}

	/* Where NCCL runs the operation, this makes the current stream wait in place of the CPU, as
	 * ProcessGroupNCCL does. A result that the host still has to copy needs the CPU's wait. */
	bool leave_to_stream()
	{
		job->origin.check();
		if (!job->stream || job->has_copies() || job->deliver ||
		    job->role == Role::open_ended || await_backend() != TUTTI_BACKEND_NCCL)
			return false;

		c10::Stream stream = current_stream(job->stream->device());
		if (tutti_stream_wait(job->future.get(), stream.native_handle()) != TUTTI_OK ||
		    !job->stop_watching())
			return false;
		follow();
		return true;
	}

	/* It returns TUTTI_BACKEND_AUTO if the operation has ended without a backend. */
	tutti_backend await_backend()
	{
		tutti_future *future = job->future.get();
		auto spin_until = std::chrono::steady_clock::now() + BACKEND_SPIN;

		while (tutti_future_backend(future) == TUTTI_BACKEND_AUTO &&
		       tutti_test(future) == TUTTI_PENDING)
			if (std::chrono::steady_clock::now() > spin_until)
				wait_for(future, milliseconds(1));
		return tutti_future_backend(future);
	}

	void follow()
	{
		if (!job->poll())
			Finisher::get().follow(job);
	}
};

} // namespace tutti
