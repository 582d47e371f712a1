/* The latest collectives, for PyTorch's flight recorder. PyTorch does not export the buffer in
 * which Gloo records, so tutti_torch/flight_recorder.py adds this one's entries to each dump. */
#pragma once

#include "future.hpp"
#include "tensors.hpp"

#include <c10/util/ApproximateClock.h>
#include <mutex>
#include <pybind11/stl.h>
#include <torch/csrc/profiler/combined_traceback.h>

namespace tutti
{

/* How the entries name a process group. */
struct GroupNames {
	size_t id;
	std::string name, description;
	std::vector<uint64_t> global_ranks;
};

class Recorder
{
public:
	using Stack = std::shared_ptr<torch::CapturedTraceback>;

	static constexpr uint64_t NO_ENTRY = UINT64_MAX;

	static Recorder &get()
	{
		return *instance;
	}

	/* In a forked child, where the lock may have been held at the fork. */
	static void forget()
	{
		instance = new Recorder;
	}

	/* Before the process's first group. */
	void configure(size_t capacity, bool stacks)
	{
		capacity_ = capacity;
		stacks_ = stacks && capacity;
	}

	/* It takes the GIL if stacks are recorded. */
	Stack stack() const
	{
		return stacks_ ? torch::CapturedTraceback::gather(true, true, false) : nullptr;
	}

	/* Returns the entry's number. */
	uint64_t record(std::shared_ptr<const GroupNames> group, uint64_t sequence,
			const char *title, const Tensors &inputs, const Tensors &outputs,
			milliseconds timeout, Stack stack)
	{
		if (!capacity_)
			return NO_ENTRY;

		std::lock_guard lock(mutex_);
		Entry &entry =
			next_ < capacity_ ? entries_.emplace_back() : entries_[next_ % capacity_];
		entry.id = next_++;
		entry.group.swap(group);
		entry.stack.swap(stack);
		entry.sequence = sequence;
		entry.title = title;
		entry.timeout = timeout;
		entry.created_ns = c10::getTime();
		entry.completed_ns.reset();
		entry.retired = false;
		entry.inputs.assign(inputs);
		entry.outputs.assign(outputs);
		return entry.id;
	}

	void retire(uint64_t id, bool succeeded)
	{
		if (id == NO_ENTRY)
			return;

		std::lock_guard lock(mutex_);
		if (next_ - id > capacity_)
			return;

		Entry &entry = entries_[id % capacity_];
		entry.retired = true;
		if (succeeded)
			entry.completed_ns = c10::getTime();
	}

	/* A tuple for each entry, in no order. It needs the GIL. */
	pybind11::list dump(bool with_stacks)
	{
		std::unique_lock lock(mutex_);
		std::vector<Entry> entries = entries_;
		lock.unlock();

		pybind11::list list;
		for (const Entry &entry : entries) {
			const GroupNames &group = *entry.group;

			list.append(pybind11::make_tuple(
				entry.id, group.id, group.name, group.description,
				group.global_ranks, entry.sequence, entry.title,
				entry.inputs.unpack(), entry.outputs.unpack(),
				entry.timeout.count(), entry.created_ns, entry.completed_ns,
				entry.retired, frames(with_stacks ? entry.stack.get() : nullptr)));
		}
		return list;
	}

private:
	/* Each tensor's type, number of dimensions and sizes, in memory that the slot reuses. */
	struct Shapes {
		void assign(const Tensors &tensors)
		{
			numbers.clear();
			for (const at::Tensor &tensor : tensors) {
				numbers.push_back(static_cast<int64_t>(tensor.scalar_type()));
				numbers.push_back(tensor.dim());
				for (int64_t size : tensor.sizes())
					numbers.push_back(size);
			}
		}

		pybind11::list unpack() const
		{
			pybind11::list shapes;

			for (auto at = numbers.begin(); at != numbers.end(); at += 2 + at[1])
				shapes.append(pybind11::make_tuple(
					c10::toString(static_cast<at::ScalarType>(at[0])),
					std::vector(at + 2, at + 2 + at[1])));
			return shapes;
		}

		std::vector<int64_t> numbers;
	};

	struct Entry {
		uint64_t id, sequence;
		std::shared_ptr<const GroupNames> group;
		Stack stack;
		const char *title;
		Shapes inputs, outputs;
		milliseconds timeout;
		int64_t created_ns;
		std::optional<int64_t> completed_ns;
		bool retired;
	};

	static pybind11::list frames(torch::CapturedTraceback *stack)
	{
		pybind11::list list;

		if (!stack)
			return list;

		torch::SymbolizedTracebacks symbols = torch::symbolize({stack});
		for (uint64_t index : symbols.tracebacks.at(0)) {
			const auto &frame = symbols.all_frames.at(index);

			list.append(
				pybind11::make_tuple(frame.funcname, frame.filename, frame.lineno));
		}
		return list;
	}

	static Recorder *instance;

	size_t capacity_ = 0;
	bool stacks_ = false;
	std::mutex mutex_; /* for the rest */
	std::vector<Entry> entries_;
	uint64_t next_ = 0;
};

inline Recorder *Recorder::instance = new Recorder;

} // namespace tutti
