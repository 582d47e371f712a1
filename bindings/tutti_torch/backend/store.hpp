/* PyTorch's store as one of Tutti's, for the length of init.
 *
 * A store may be written in Python. It then needs the GIL, may block, may belong to one thread and
 * may have no more than set, get and wait, which is all that Gloo uses. So Tutti's loop sees only a
 * copy of the keys, and the thread that creates the group keeps that copy up to date. */
#pragma once

#include "future.hpp"

#include <map>
#include <mutex>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

namespace tutti
{

using StorePtr = c10::intrusive_ptr<c10d::Store>;

class StoreCopy
{
public:
	/* During init, rank 0 writes the keys and the other ranks read them. */
	StoreCopy(c10d::Store &original, bool writes, milliseconds timeout)
	    : original_(original), writes_(writes), timeout_(timeout)
	{
		tutti_store_config config{};

		config.size = sizeof(config);
		config.get = get;
		config.compare_set = compare_set;
		config.arg = this;
		if (tutti_status status = tutti_store_open(&config, &store))
			raise(status, tutti_last_error());
	}

	StoreCopy(const StoreCopy &) = delete;

	~StoreCopy()
	{
		tutti_store_close(store);
	}

	/* Waits for init, and throws its failure or the store's. */
	void serve(const Future &init)
	{
		milliseconds waited{}, pause{};

		do {
			synchronize();
			waited += pause;
			pause = std::clamp(waited / PAUSE_SHARE, milliseconds(1), SLICE);
		} while (!wait_for(init.get(), pause));
		check(init.get());
	}

	tutti_store *store = nullptr;

private:
	using Bytes = std::vector<uint8_t>;

	static constexpr int PAUSE_SHARE = 8; /* so polling makes init an eighth longer at most */

	static Bytes bytes(const void *data, size_t size)
	{
		return {static_cast<const uint8_t *>(data),
			static_cast<const uint8_t *>(data) + size};
	}

	static tutti_status get(const char *key, void *value, size_t capacity, size_t *size,
				void *arg)
	{
		StoreCopy &copy = *static_cast<StoreCopy *>(arg);
		std::lock_guard lock(copy.mutex_);
		const Bytes &found = copy.values_[key];

		*size = found.size();
		if (capacity < found.size())
			return TUTTI_INVALID;
		std::copy(found.begin(), found.end(), static_cast<uint8_t *>(value));
		return TUTTI_OK;
	}

	static tutti_status compare_set(const char *key, const void *expected, size_t expected_size,
					const void *value, size_t size, void *arg)
	{
		StoreCopy &copy = *static_cast<StoreCopy *>(arg);
		std::lock_guard lock(copy.mutex_);

		if (copy.values_[key] != bytes(expected, expected_size))
			return TUTTI_MISMATCH;
		copy.unpublished_[key] = copy.values_[key] = bytes(value, size);
		return TUTTI_OK;
	}

	void synchronize()
	{
		std::unique_lock lock(mutex_);
		auto values = writes_ ? std::exchange(unpublished_, {}) : values_;
		lock.unlock();

		for (const auto &[key, value] : values) {
			if (writes_) {
				original_.set(key, value);
			} else if (has(key)) {
				Bytes found = original_.get(key);
				std::lock_guard relock(mutex_);

				values_[key] = std::move(found);
			}
		}
	}

	bool has(const std::string &key)
	{
		try {
			return original_.check({key});
		} catch (const pybind11::error_already_set &error) {
			pybind11::gil_scoped_acquire gil;

			if (!error.matches(PyExc_NotImplementedError))
				throw;
		} catch (const std::runtime_error &) {
			/* This is how pybind11 reports a method that a Python class lacks. */
		}
		original_.wait({key}, timeout_);
		return true;
	}

	c10d::Store &original_;
	const bool writes_;
	const milliseconds timeout_;
	std::mutex mutex_; /* for the rest */
	std::map<std::string, Bytes> values_, unpublished_;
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

} // namespace tutti
