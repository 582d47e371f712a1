/* The backend that PyTorch sees, and the ways to make one from a store or from another. */
#pragma once

#include "exit.hpp"
#include "operations.hpp"

namespace tutti
{

class Backend : public Operations
{
public:
	using Operations::Operations;
	using Ptr = c10::intrusive_ptr<Backend>;

	/* A new world, and the group of all its ranks. */
	static Ptr open(const StorePtr &store, int rank, int size, const std::string &name,
			milliseconds timeout, const Network &network)
	{
		Ptr backend = make<Backend>(rank, size, name, timeout);

		backend->attach_to(std::make_shared<World>(*store, rank, size, timeout, network),
				   all_ranks(size), name);
		return backend;
	}

	/* A group of some of this one's ranks, in the same world and without any traffic. */
	Ptr join(const std::vector<int> &ranks, const std::string &name, milliseconds timeout)
	{
		size_t rank = std::find(ranks.begin(), ranks.end(), rank_) - ranks.begin();

		if (rank == ranks.size())
			return nullptr;

		Ptr backend = make<Backend>(rank, ranks.size(), name, timeout);
		std::vector<uint64_t> own = global_ranks();
		backend->attach_to(world(), world_ranks(ranks), name);
		for (int member : ranks)
			backend->options->global_ranks_in_group.push_back(own.at(member));
		return backend;
	}

	c10::intrusive_ptr<c10d::Backend> split(const StorePtr &, const std::vector<int> &ranks,
						const c10::intrusive_ptr<Options> &opts) override
	{
		return join(ranks, opts->group_name, opts->timeout);
	}

	c10::intrusive_ptr<c10d::Backend> merge(const StorePtr &store,
						const c10::intrusive_ptr<Options> &opts,
						const int &rank, const int &size) override
	{
		return open(store, rank, size, opts->group_name, opts->timeout, {});
	}

	bool supportsShrinking() const override
	{
		return true;
	}

	/* PyTorch's caller says who is left, and an excluded rank may be alive. So this needs no
	 * agreement, and nothing from the excluded ranks or the store. */
	c10::intrusive_ptr<c10d::Backend> shrink(const std::vector<int64_t> &excluded, int flags,
						 const c10::intrusive_ptr<Options> &) override
	{
		std::vector<int> ranks = all_ranks(size_);

		std::erase_if(ranks, [&](int rank) {
			return std::find(excluded.begin(), excluded.end(), rank) != excluded.end();
		});

		Ptr rest = join(ranks, name(), state->timeout);
		TORCH_CHECK(rest, "rank ", rank_, " cannot exclude itself");
		if (flags & SHRINK_ABORT)
			abort_for_successor();
		return rest;
	}

protected:
	template <typename Kind, typename... Arguments>
	static c10::intrusive_ptr<Kind> make(Arguments &&...arguments)
	{
		auto backend = c10::make_intrusive<Kind>(std::forward<Arguments>(arguments)...);

		OpenGroups::get().add(backend);
		return backend;
	}

	/* `ranks` are the members' numbers in the world. */
	void attach_to(const std::shared_ptr<World> &world, const std::vector<int> &ranks,
		       const std::string &name)
	{
		attach(world, world->join(ranks, name.substr(0, TUTTI_NAME_MAX)));
	}

	static std::vector<int> all_ranks(int size)
	{
		std::vector<int> ranks(size);

		std::iota(ranks.begin(), ranks.end(), 0);
		return ranks;
	}

private:
	static constexpr int SHRINK_ABORT = 1; /* as in torch.distributed.distributed_c10d */
};

} // namespace tutti
