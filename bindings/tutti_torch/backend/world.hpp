/* A world, whose ranks meet through PyTorch's store or are an elastic job. Its process groups share
 * it, and the last one to go finalizes it. */
#pragma once

#include "store.hpp"

#include <cstdio>

namespace tutti
{

/* PyTorch's zero means no limit. */
inline int64_t timeout_ms(milliseconds timeout)
{
	return timeout.count() > 0 ? timeout.count() : TUTTI_FOREVER;
}

/* The members that this rank knows to be lost, evicted or finalized. */
inline std::vector<int> ranks_gone(const tutti_group *group)
{
	std::vector<int> ranks;

	for (int rank = 0; rank < tutti_size(group); rank++) {
		tutti_member_info member{};

		member.size = sizeof(member);
		if (tutti_group_member(group, rank, &member) == TUTTI_OK &&
		    member.state != TUTTI_MEMBER_ALIVE)
			ranks.push_back(rank);
	}
	return ranks;
}

/* Where the ranks of a new world listen. */
struct Network {
	bool one_host = false; /* only on loopback */
	std::string ifname;    /* if it is not empty, it takes the place of TUTTI_IFNAME */
};

class World
{
public:
	World(c10d::Store &store, int rank, int size, milliseconds timeout, const Network &network)
	{
		StoreCopy copy(store, rank == 0, timeout);
		std::string master_addr = network.one_host ? "localhost" : host_of(store);
		tutti_config config = common_config();

		config.master_addr = master_addr.c_str();
		config.ifname = network.ifname.empty() ? nullptr : network.ifname.c_str();
		config.rank = rank;
		config.world_size = size;
		config.store = copy.store;
		config.timeout_ms = timeout_ms(timeout);
		config.elastic = TUTTI_ELASTIC_OFF; /* PyTorch has fixed the ranks */
		start(config, [&](const Future &init) { copy.serve(init); });
	}

	/* An elastic job. A timeout of zero is TUTTI_TIMEOUT. */
	explicit World(milliseconds timeout)
	{
		tutti_config config = common_config();

		config.timeout_ms = timeout.count();
		config.elastic = TUTTI_ELASTIC_ON;
		start(config, await);
	}

	/* The job after a recovery. It shares the runtime of the world that this process joined. */
	explicit World(std::shared_ptr<World> first) : first_(std::move(first))
	{
	}

	static std::shared_ptr<World> recover(const std::shared_ptr<World> &old)
	{
		auto next = std::make_shared<World>(old->first_ ? old->first_ : old);

		await(Future(tutti_group_recover(old->group, &next->group, nullptr)));
		return next;
	}

	World(const World &) = delete;

	/* Its groups have ended their work, so this only says goodbye. */
	~World()
	{
		if (origin_.inherited())
			return;
		if (changed_)
			tutti_abort(changed_.get());
		changed_.reset();
		if (first_)
			tutti_group_release(group);
		else if (!abandoned_ && tutti_finalize(group) != TUTTI_OK)
			(void)std::fprintf(stderr, "tutti: %s\n", tutti_last_error());
	}

	/* A new group of the ranks with these numbers in the world, made without any traffic. */
	tutti_group *join(const std::vector<int> &ranks, const std::string &name) const
	{
		tutti_options options{};
		tutti_group *joined = nullptr;

		options.size = sizeof(options);
		options.name = name.c_str();
		await(Future(
			tutti_group_join(group, ranks.data(), ranks.size(), &joined, &options)));
		return joined;
	}

	bool changed()
	{
		if (!changed_)
			changed_.reset(tutti_group_changed(group));
		return tutti_test(changed_.get()) != TUTTI_PENDING;
	}

	/* The caller takes over the finalizing, and gets the address of the handle. */
	uintptr_t abandon()
	{
		World &owner = first_ ? *first_ : *this;

		owner.abandoned_ = true;
		return reinterpret_cast<uintptr_t>(owner.group);
	}

	tutti_group *group = nullptr;

private:
	static tutti_config common_config()
	{
		tutti_config config{};

		config.size = sizeof(config);
		config.progress = TUTTI_PROGRESS_THREAD; /* PyTorch waits without calling us */
		return config;
	}

	void start(const tutti_config &config, const std::function<void(const Future &)> &wait)
	{
		Future init(tutti_init_start(&config, &group));

		try {
			wait(init);
		} catch (...) {
			tutti_abort(init.get());
			init.reset();
			tutti_finalize(group);
			throw;
		}
	}

	Origin origin_;
	std::shared_ptr<World> first_;
	Future changed_;
	std::atomic<bool> abandoned_ = false;
};

} // namespace tutti
