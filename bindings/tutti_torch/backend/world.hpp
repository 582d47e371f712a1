/* A world, whose ranks meet through PyTorch's store. Its process groups share it, and the last one
 * to go finalizes it. */
#pragma once

#include "future.hpp"

#include <cstdio>
#include <cstring>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

namespace tutti
{

/* PyTorch's zero means no limit. */
inline int64_t timeout_ms(milliseconds timeout)
{
	return timeout.count() > 0 ? timeout.count() : TUTTI_FOREVER;
}

/* PyTorch's store as one of Tutti's, for the length of init. */
class Board
{
public:
	explicit Board(c10d::Store &torch_store) : torch_store_(torch_store)
	{
		tutti_store_config config{};

		config.size = sizeof(config);
		config.get = get;
		config.compare_set = compare_set;
		config.arg = this;
		if (tutti_status status = tutti_store_open(&config, &store))
			raise(status, tutti_last_error());
	}

	Board(const Board &) = delete;

	~Board()
	{
		tutti_store_close(store);
	}

	tutti_store *store = nullptr;
	std::exception_ptr failure; /* the store's own, which says more than a status can */

private:
	using Bytes = std::vector<uint8_t>;

	static Bytes bytes(const void *data, size_t size)
	{
		return {static_cast<const uint8_t *>(data),
			static_cast<const uint8_t *>(data) + size};
	}

	template <typename Call> static tutti_status guarded(void *arg, Call call)
	{
		Board &board = *static_cast<Board *>(arg);

		try {
			return call(board.torch_store_);
		} catch (...) {
			board.failure = std::current_exception();
			return TUTTI_SYSTEM;
		}
	}

	static tutti_status get(const char *key, void *value, size_t capacity, size_t *size,
				void *arg)
	{
		return guarded(arg, [&](c10d::Store &store) {
			Bytes found = store.check({key}) ? store.get(key) : Bytes();

			*size = found.size();
			if (capacity < found.size())
				return TUTTI_INVALID;
			std::copy(found.begin(), found.end(), static_cast<uint8_t *>(value));
			return TUTTI_OK;
		});
	}

	static tutti_status compare_set(const char *key, const void *expected, size_t expected_size,
					const void *value, size_t size, void *arg)
	{
		return guarded(arg, [&](c10d::Store &store) {
			Bytes wanted = bytes(value, size);

			return store.compareSet(key, bytes(expected, expected_size), wanted) ==
					       wanted
				       ? TUTTI_OK
				       : TUTTI_MISMATCH;
		});
	}

	c10d::Store &torch_store_;
};

/* The host of a TCP store, or else "". It takes the place of MASTER_ADDR, which the program may not
 * have used: a world whose store is at localhost listens only on loopback, and no other does. */
inline std::string host_of(c10d::Store &store)
{
	if (auto *prefixed = dynamic_cast<c10d::PrefixStore *>(&store))
		return host_of(*prefixed->getUnderlyingNonPrefixStore());

	auto *tcp = dynamic_cast<c10d::TCPStore *>(&store);
	return tcp ? tcp->getHost() : "";
}

class World
{
public:
	World(c10d::Store &store, int rank, int size, milliseconds timeout, bool one_host)
	{
		Board board(store);
		std::string master_addr = one_host ? "localhost" : host_of(store);
		tutti_config config{};

		config.size = sizeof(config);
		config.master_addr = master_addr.c_str();
		config.rank = rank;
		config.world_size = size;
		config.timeout_ms = timeout_ms(timeout);
		config.store = board.store;
		config.progress = TUTTI_PROGRESS_THREAD; /* PyTorch waits without calling us */
		try {
			await(Future(tutti_init_start(&config, &group)));
		} catch (...) {
			tutti_finalize(group);
			if (board.failure)
				std::rethrow_exception(board.failure);
			throw;
		}
	}

	World(const World &) = delete;

	/* Its groups have ended their work, so this only says goodbye. */
	~World()
	{
		if (!origin_.inherited() && !abandoned_ && tutti_finalize(group) != TUTTI_OK)
			(void)std::fprintf(stderr, "tutti: %s\n", tutti_last_error());
	}

	/* The caller takes over the finalizing, and gets the address of the handle. */
	uintptr_t abandon()
	{
		abandoned_ = true;
		return reinterpret_cast<uintptr_t>(group);
	}

	tutti_group *group = nullptr;

private:
	Origin origin_;
	std::atomic<bool> abandoned_ = false;
};

} // namespace tutti
