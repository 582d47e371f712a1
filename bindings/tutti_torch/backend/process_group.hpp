/* PyTorch's ProcessGroup says that every plug-in backend is called "custom". This one does not. */
#pragma once

#include "store.hpp"

#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

namespace tutti
{

class ProcessGroup final : public c10d::ProcessGroup
{
public:
	using c10d::ProcessGroup::ProcessGroup;

	/* It has no backend yet. */
	static c10::intrusive_ptr<c10d::ProcessGroup> make(const StorePtr &store, int rank,
							   int size)
	{
		return c10::make_intrusive<ProcessGroup>(store, rank, size);
	}

	const std::string getBackendName() const override
	{
		return "tutti";
	}

	/* The base class refuses these to a plug-in. Newer releases lack the first, so it cannot
	 * be marked as an override. */
	void setSequenceNumberForGroup() /* NOLINT(*-inconsistent-missing-override) */
	{
	}

	uint64_t getSequenceNumberForGroup() override
	{
		return getDefaultBackend()->getSequenceNumberForGroup();
	}
};

} // namespace tutti
