/* A backend whose members are chosen later, and again after each fault, by PyTorch's reconfigure.
 *
 * The members first tell each other through the store where they are. If they share a world, they
 * keep its connections. Otherwise they open a new world. */
#pragma once

#include "backend.hpp"

#ifdef C10D_BACKEND_HAS_RECONFIGURE

#include <random>
#include <sstream>

namespace tutti
{

class Reconfigurable final : public Backend
{
public:
	using Backend::Backend;

	static Ptr open(const StorePtr &store, int rank, int size, const std::string &name,
			milliseconds timeout, const Network &network)
	{
		auto backend = make<Reconfigurable>(rank, size, name, timeout);
		std::random_device random;

		backend->store_ = store;
		backend->network_ = network;
		backend->handle_ = c10::str("tutti-", rank, "-", random(), "-", random());
		return backend;
	}

	bool supportsReconfigure() const override
	{
		return true;
	}

	c10d::ReconfigureHandle get_reconfigure_handle() const override
	{
		return handle_;
	}

	WorkPtr reconfigure(const c10d::ReconfigureOptions &opts) override
	{
		std::vector<std::string> handles = ordered_handles(opts);
		int rank = std::find(handles.begin(), handles.end(), handle_) - handles.begin();
		int size = static_cast<int>(handles.size());
		milliseconds timeout = opts.timeout.value_or(state->timeout);

		TORCH_CHECK(rank < size, "this rank's own handle is not among the handles");
		TORCH_CHECK(uuids_.insert(opts.uuid).second, "the uuid ", opts.uuid,
			    " was already used for this group");
		abort_for_successor();

		std::string id = c10::str("reconfigure/", opts.uuid, "/", handles[0]);
		c10d::PrefixStore store(id, store_);
		std::vector<int> ranks = ranks_in_shared_world(store, handles, timeout);
		if (ranks.empty()) {
			kept_ = nullptr;
			kept_ = std::make_shared<World>(store, rank, size, timeout, network_);
			kept_id_ = id;
			ranks = all_ranks(size);
		}
		rank_ = rank;
		size_ = size;
		attach_to(kept_, ranks, c10::str(opts.uuid, "/", name()));
		return post(RECONFIGURE, {}, {}, [](Call &) {});
	}

	/* Only an abort keeps the world, for the next reconfigure. */
	bool close(PendingWork pending) override
	{
		if (pending != PendingWork::abort || exiting_thread)
			kept_ = nullptr;
		return Backend::close(pending);
	}

private:
	static constexpr Label RECONFIGURE{c10d::OpType::UNKNOWN, "tutti:reconfigure", Role::send};

	static std::vector<std::string> ordered_handles(const c10d::ReconfigureOptions &opts)
	{
		auto as_list = [](const auto &given) {
			return std::vector(given.begin(), given.end());
		};
		std::vector<std::string> handles = std::visit(as_list, opts.handles);
		std::set<std::string> sorted(handles.begin(), handles.end());

		TORCH_CHECK(sorted.size() == handles.size(), "a handle is listed twice");
		return std::holds_alternative<decltype(handles)>(opts.handles) ? handles
									       : as_list(sorted);
	}

	/* This process's world, its rank there, and the ranks that it knows to be gone. */
	std::string whereabouts() const
	{
		return kept_ ? c10::str(kept_id_, " ", tutti_rank(kept_->group), " ",
					c10::Join(" ", ranks_gone(kept_->group)))
			     : "none";
	}

	/* The members' numbers in the world that they all have. There are none if one counts
	 * another as gone there. Every member reads the same values, and so decides alike. */
	std::vector<int> ranks_in_shared_world(c10d::Store &store,
					       const std::vector<std::string> &handles,
					       milliseconds timeout)
	{
		std::vector<int> ranks;
		std::set<int> gone;

		store.set(handle_, whereabouts());
		store.wait(handles, timeout);
		for (const std::vector<uint8_t> &value : store.multiGet(handles)) {
			std::istringstream words(std::string(value.begin(), value.end()));
			std::string id;

			if (!(words >> id >> ranks.emplace_back()) || id != kept_id_)
				return {};
			for (int rank; words >> rank;)
				gone.insert(rank);
		}
		for (int rank : ranks)
			if (gone.contains(rank))
				return {};
		return ranks;
	}

	StorePtr store_;
	Network network_;
	std::string handle_;
	std::set<int64_t> uuids_;
	std::shared_ptr<World> kept_;
	std::string kept_id_;
};

} // namespace tutti

#endif
