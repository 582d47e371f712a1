/* The C++20 interface: owning handles, spans and co_await, over the C API of <tutti/tutti.h>. All
 * rules of that header apply. A call without a member function here takes `group.get()`, and the
 * future that it returns can be handed to a tutti::future. */
#ifndef TUTTI_TUTTI_HPP
#define TUTTI_TUTTI_HPP

#if __cplusplus < 202002L
#error "tutti.hpp needs C++20. With C++17, include <tutti/tutti.h>."
#endif

#include <tutti/tutti.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <concepts>
#include <coroutine>
#include <exception>
#include <functional>
#include <iterator>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

namespace tutti
{

/* Errors. */

class error : public std::runtime_error
{
public:
	error(tutti_status status, const char *message, const tutti_future *failed = nullptr)
	    : runtime_error(message), status_(status),
	      blamed_(tutti_future_culprits(failed, culprits_.data(), culprits_.size()))
	{
	}

	tutti_status status() const noexcept
	{
		return status_;
	}

	/* See tutti_future_culprits. */
	std::span<const int> culprits() const noexcept
	{
		return {culprits_.data(), std::min(blamed_, culprits_.size())};
	}

private:
	tutti_status status_;
	std::array<int, 8> culprits_{};
	size_t blamed_;
};

/* Throws unless the status that a C function has returned is TUTTI_OK. */
inline void check(tutti_status status)
{
	if (status != TUTTI_OK)
		throw error(status, tutti_last_error());
}

/* Buffers. */

/* The tutti_type of T. Specialize it for a type of your own, such as __nv_bfloat16. */
template <typename T> inline constexpr tutti_type type_of = TUTTI_RECORD;
template <> inline constexpr tutti_type type_of<float> = TUTTI_F32;
template <> inline constexpr tutti_type type_of<double> = TUTTI_F64;
template <> inline constexpr tutti_type type_of<std::byte> = TUTTI_U8;
template <> inline constexpr tutti_type type_of<tutti_f32_i32> = TUTTI_F32_I32;
template <> inline constexpr tutti_type type_of<tutti_f64_i64> = TUTTI_F64_I64;
template <std::integral T>
inline constexpr tutti_type
	type_of<T> = std::same_as<T, bool>   ? TUTTI_BOOL
		     : std::same_as<T, char> ? TUTTI_U8 /* its sign depends on the processor */
		     : sizeof(T) == 1        ? (std::is_signed_v<T> ? TUTTI_I8 : TUTTI_U8)
		     : sizeof(T) == 2        ? (std::is_signed_v<T> ? TUTTI_I16 : TUTTI_U16)
		     : sizeof(T) == 4        ? (std::is_signed_v<T> ? TUTTI_I32 : TUTTI_U32)
		     : sizeof(T) == 8        ? (std::is_signed_v<T> ? TUTTI_I64 : TUTTI_U64)
					     : TUTTI_RECORD;

namespace detail
{

template <typename T, typename Void>
concept element =
	(type_of<std::remove_const_t<T>> != TUTTI_RECORD) && std::convertible_to<T *, Void *>;

template <typename Range>
using element_of = std::remove_pointer_t<decltype(std::ranges::data(std::declval<Range &>()))>;

/* Memory that outlives the expression: a temporary vector or number does not convert to this. */
template <typename Void> struct buffer {
	Void *data = nullptr;
	size_t count = 0;
	tutti_type type = TUTTI_RECORD;

	/* An unused buffer, such as the output of a gather on a rank other than the root. */
	buffer() = default;

	/* For device memory, records, and types that C++ does not have. */
	buffer(Void *memory, size_t elements, tutti_type element_type)
	    : data(memory), count(elements), type(element_type)
	{
	}

	template <element<Void> T>
	buffer(T &value) : buffer(&value, 1, type_of<std::remove_const_t<T>>)
	{
	}

	template <element<Void> T> buffer(const T &&) = delete;

	template <typename Range> /* NOLINTNEXTLINE(bugprone-forwarding-reference-overload) */
	buffer(Range &&range) requires element<element_of<Range>, Void> &&
		(std::is_lvalue_reference_v<Range> ||
		 std::ranges::enable_borrowed_range<std::remove_cvref_t<Range>>)
	    : buffer(std::ranges::data(range), std::ranges::size(range),
		     type_of<std::remove_const_t<element_of<Range>>>)
	{
	}

	operator buffer<const void>() const requires(!std::is_const_v<Void>)
	{
		return {data, count, type};
	}
};

} // namespace detail

/* A variable, an array, a std::span, or any contiguous container of a type that has a type_of. */
using input = detail::buffer<const void>;
using output = detail::buffer<void>;

/* Futures. */

/* The result of a receive. */
struct received {
	int source;
	size_t count;
};

namespace detail
{

/* Nothing may use a buffer after the scope that owns both it and the future has ended. */
struct abort_and_release {
	void operator()(tutti_future *handle) const noexcept
	{
		if (tutti_test(handle) != TUTTI_PENDING) {
			tutti_release(handle);
			return;
		}
		tutti_abort(handle);
		tutti_await(handle);
	}
};

template <typename Future> class awaiter
{
public:
	explicit awaiter(Future &awaited) : future_(awaited)
	{
	}

	awaiter(const awaiter &) = delete;

	~awaiter()
	{
		if (slot_)
			take(slot_);
	}

	bool await_ready() const noexcept
	{
		return future_.done();
	}

	/* Another thread may resume the coroutine and destroy this object inside tutti_on_done. */
	bool await_suspend(std::coroutine_handle<> coroutine)
	{
		slot_ = new slot(coroutine.address());
		if (tutti_on_done(future_.handle(), resume, slot_) == TUTTI_OK)
			return true;
		delete std::exchange(slot_, nullptr);
		return false;
	}

	auto await_resume()
	{
		return future_.get();
	}

private:
	/* The callback and the destructor each take the coroutine out of a slot, and the second
	 * frees the slot. So a coroutine that was destroyed while suspended is not resumed. */
	using slot = std::atomic<void *>;

	static void *take(slot *shared) noexcept
	{
		void *coroutine = shared->exchange(nullptr);

		if (!coroutine)
			delete shared;
		return coroutine;
	}

	static void resume(tutti_future *, void *shared) noexcept
	{
		if (void *coroutine = take(static_cast<slot *>(shared)))
			std::coroutine_handle<>::from_address(coroutine).resume();
	}

	Future &future_;
	slot *slot_ = nullptr;
};

} // namespace detail

/* Owns one reference to a tutti_future. Destroying or overwriting a pending future aborts its work
 * and waits until its buffers are free, so an exception cannot leave Tutti with freed memory. */
template <typename Result = void> class [[nodiscard]] future
{
public:
	future() = default;

	/* Takes over the reference that a C function has returned. */
	explicit future(tutti_future *owned) requires std::is_void_v<Result> : handle_(owned)
	{
	}

	/* `read` makes the result of get() after a success, and lives as long as the work does. */
	future(tutti_future *owned, std::function<Result(tutti_future *)> read)
	    : read_(std::move(read)), handle_(owned)
	{
	}

	future(future &&) noexcept = default;

	future &operator=(future &&other) noexcept
	{
		handle_ = std::move(other.handle_);
		read_ = std::move(other.read_);
		return *this;
	}

	tutti_future *handle() const noexcept
	{
		return handle_.get();
	}

	bool done() const noexcept
	{
		return tutti_test(handle()) != TUTTI_PENDING;
	}

	/* Like tutti_wait, and never throws. */
	tutti_status wait(int64_t ms = TUTTI_FOREVER) const noexcept
	{
		tutti_status status = tutti_test(handle());

		return status == TUTTI_PENDING ? tutti_wait(handle(), ms) : status;
	}

	/* Waits, and returns the result or throws tutti::error. */
	Result get()
	{
		if (tutti_status status = wait(); status != TUTTI_OK)
			throw error(status, tutti_last_error(), handle());
		if constexpr (std::is_void_v<Result>) {
			if (read_)
				read_(handle());
		} else {
			return read_(handle());
		}
	}

	void abort() const noexcept
	{
		tutti_abort(handle());
	}

	/* Lets the work go on without this object. Its buffers stay in use. */
	void detach() noexcept requires std::is_void_v<Result> || std::same_as<Result, received>
	{
		tutti_release(handle_.release());
	}

	/* Like get(), but a coroutine that has to wait is resumed as a callback: see tutti_on_done.
	 */
	detail::awaiter<future> operator co_await()
	{
		return detail::awaiter<future>(*this);
	}

private:
	friend class group;

	std::function<Result(tutti_future *)> read_;
	std::unique_ptr<tutti_future, detail::abort_and_release> handle_;
};

/* Groups. */

/* Owns a group, which must be destroyed before its world. `options` comes from TUTTI_OPTIONS. A
 * buffer of the wrong length or type is a bad argument like any other: the future has failed with
 * TUTTI_INVALID, and a collective still takes its place in the call order. */
class group
{
public:
	using options = const tutti_options *;

	group() = default;

	/* Takes over a group from the C API. A world that is passed here is only borrowed. */
	explicit group(tutti_group *owned) noexcept : handle_(owned)
	{
	}

	/* False on a rank that is no member of a group that was created. */
	explicit operator bool() const noexcept
	{
		return handle_ != nullptr;
	}

	tutti_group *get() const noexcept
	{
		return handle_.get();
	}

	int rank() const noexcept
	{
		return tutti_rank(get());
	}

	int size() const noexcept
	{
		return tutti_size(get());
	}

	future<> barrier(options o = nullptr) const
	{
		return future<>(tutti_barrier(get(), o));
	}

	future<> broadcast(output data, int root, options o = nullptr) const
	{
		return future<>(tutti_broadcast(get(), data.data, data.count, data.type, root, o));
	}

	future<> allreduce(output data, tutti_op op, options o = nullptr) const
	{
		return allreduce(data, data, op, o);
	}

	future<> allreduce(input in, output out, tutti_op op, options o = nullptr) const
	{
		return collective(tutti_allreduce, in, out, {"allreduce", 1, 1}, op, o);
	}

	future<> reduce(input in, output out, tutti_op op, int root, options o = nullptr) const
	{
		return collective(tutti_reduce, in, out, {"reduce", 1, rank() == root}, op, root,
				  o);
	}

	future<> scan(input in, output out, tutti_op op, options o = nullptr) const
	{
		return collective(tutti_scan, in, out, {"scan", 1, 1}, op, o);
	}

	future<> exscan(input in, output out, tutti_op op, options o = nullptr) const
	{
		return collective(tutti_exscan, in, out, {"exscan", 1, rank() > 0}, op, o);
	}

	future<> allgather(input in, output out, options o = nullptr) const
	{
		return collective(tutti_allgather, in, out, {"allgather", 1, size()}, o);
	}

	future<> gather(input in, output out, int root, options o = nullptr) const
	{
		return collective(tutti_gather, in, out, {"gather", 1, rank() == root ? size() : 0},
				  root, o);
	}

	future<> scatter(input in, output out, int root, options o = nullptr) const
	{
		return collective(tutti_scatter, in, out,
				  {"scatter", rank() == root ? size() : 0, 1}, root, o);
	}

	future<> reduce_scatter(input in, output out, tutti_op op, options o = nullptr) const
	{
		return collective(tutti_reduce_scatter, in, out, {"reduce_scatter", size(), 1}, op,
				  o);
	}

	future<> alltoall(input in, output out, options o = nullptr) const
	{
		return collective(tutti_alltoall, in, out, {"alltoall", size(), size()}, o);
	}

	future<> send(input data, int peer, uint64_t tag, options o = nullptr) const
	{
		return future<>(tutti_send(get(), data.data, data.count, data.type, peer, tag, o));
	}

	future<received> recv(output data, int peer, uint64_t tag, options o = nullptr) const
	{
		return {tutti_recv(get(), data.data, data.count, data.type, peer, tag, o), receipt};
	}

	/* In the strided forms, `layout` starts at the front of `data`, and must fit in it. */
	future<> send(input data, const tutti_layout &layout, int peer, uint64_t tag,
		      options o = nullptr) const
	{
		return future<>(
			fits(layout, data.count)
				? tutti_send_strided(get(), data.data, &layout, data.type, peer,
						     tag, o)
				: refusal("send: layout reaches past the end of the buffer"));
	}

	future<received> recv(output data, const tutti_layout &layout, int peer, uint64_t tag,
			      options o = nullptr) const
	{
		return {fits(layout, data.count)
				? tutti_recv_strided(get(), data.data, &layout, data.type, peer,
						     tag, o)
				: refusal("recv: layout reaches past the end of the buffer"),
			receipt};
	}

	future<group> create(std::span<const int> ranks, options o = nullptr) const
	{
		return derive(o, tutti_group_create, ranks.data(), ranks.size());
	}

	future<group> split(int color, int key, options o = nullptr) const
	{
		return derive(o, tutti_group_split, color, key);
	}

	future<group> shrink(options o = nullptr) const
	{
		return derive(o, tutti_group_shrink);
	}

	future<group> grow(options o = nullptr) const
	{
		return derive(o, tutti_group_grow);
	}

	future<group> recover(options o = nullptr) const
	{
		return derive(o, tutti_group_recover);
	}

	future<> changed() const
	{
		return future<>(tutti_group_changed(get()));
	}

	void revoke(const char *reason = nullptr) const
	{
		check(tutti_group_revoke(get(), reason));
	}

	void evict(int evicted, const char *reason = nullptr) const
	{
		check(tutti_group_evict(get(), evicted, reason));
	}

	bool joined_late() const noexcept
	{
		return tutti_joined_late(get());
	}

	tutti_member_info member(int asked) const
	{
		tutti_member_info info{};

		info.size = sizeof(info);
		check(tutti_group_member(get(), asked, &info));
		return info;
	}

	future<bool> agree(bool flag, options o = nullptr) const
	{
		auto agreed = std::make_shared<bool>(flag);
		future<bool> result(nullptr, [agreed](tutti_future *) { return *agreed; });

		result.handle_.reset(tutti_agree(get(), agreed.get(), o));
		return result;
	}

	future<> timer(int64_t ms) const
	{
		return future<>(tutti_timer(get(), ms));
	}

	/* Like tutti_all. It takes over the inputs that are temporaries, and borrows the others. */
	template <typename... Futures> future<> all(Futures &&...futures) const
	{
		std::array<tutti_future *, sizeof...(futures)> handles{futures.handle()...};
		future<> result(tutti_all(get(), handles.data(), handles.size()));

		if (!result.done()) /* otherwise it may have failed without taking them */
			(hand_over(std::forward<Futures>(futures)), ...);
		return result;
	}

	/* Like tutti_any. The result is the index of the input that was done first. It keeps the
	 * inputs that are temporaries until it is destroyed, and borrows the others. */
	template <typename... Futures> future<int> any(Futures &&...futures) const
	{
		std::array<tutti_future *, sizeof...(futures)> handles{futures.handle()...};
		auto kept =
			std::make_shared<std::tuple<Futures...>>(std::forward<Futures>(futures)...);

		return {tutti_any(get(), handles.data(), handles.size()),
			[kept](tutti_future *done) { return tutti_future_source(done); }};
	}

protected:
	struct release {
		void operator()(tutti_group *handle) const noexcept
		{
			tutti_group_release(handle);
		}
	};

	std::unique_ptr<tutti_group, release> handle_;

private:
	/* How many blocks each buffer of a collective has on this rank; 0 if it is not used. */
	struct blocks {
		const char *call;
		int in, out;
	};

	template <typename Call, typename... Rest>
	future<> collective(Call call, input in, output out, blocks wanted, Rest... rest) const
	{
		size_t ins = std::max(wanted.in, 0), outs = std::max(wanted.out, 0);
		size_t count = ins ? in.count / ins : outs ? out.count / outs : 0;
		tutti_type type = ins ? in.type : out.type;

		if ((!ins || in.count == ins * count) &&
		    (!outs || (out.count == outs * count && out.type == type)))
			return future<>(call(get(), in.data, out.data, count, type, rest...));

		/* A refused barrier takes the call's place, so the other ranks see it as aborted.
		 */
		tutti_await(tutti_barrier(get(), TUTTI_OPTIONS(.timeout_ms = INT64_MIN)));
		return future<>(refusal(std::string(wanted.call) + ": in has " + describe(in) +
					" and out has " + describe(out) + ", but they must be " +
					std::to_string(ins) + " and " + std::to_string(outs) +
					" blocks of one length and type"));
	}

	static std::string describe(input buffer)
	{
		return std::to_string(buffer.count) + " " +
		       (buffer.data ? tutti_type_name(buffer.type) : "elements");
	}

	tutti_future *refusal(const std::string &message) const
	{
		tutti_future *promise = tutti_promise(get());

		tutti_complete(promise, TUTTI_INVALID, message.c_str());
		return promise;
	}

	/* The C API refuses a layout for which this sum wraps around. */
	static bool fits(const tutti_layout &layout, size_t count) noexcept
	{
		size_t last = 0;

		for (size_t d = 0; d < layout.dims && d < TUTTI_DIMS_MAX; d++) {
			if (!layout.shape[d])
				return true;
			last += (layout.shape[d] - 1) * layout.strides[d];
		}
		return last < count;
	}

	template <typename Future> static void hand_over(Future &&part) noexcept
	{
		if constexpr (!std::is_lvalue_reference_v<Future>)
			part.detach();
	}

	static received receipt(tutti_future *done)
	{
		return {tutti_future_source(done), tutti_future_count(done)};
	}

	/* The future owns the new group until get() hands it over. */
	template <typename Call, typename... Arguments>
	future<group> derive(options o, Call call, Arguments... arguments) const
	{
		struct slot {
			tutti_group *made = nullptr;

			~slot()
			{
				tutti_group_release(made);
			}
		};
		auto out = std::make_shared<slot>();
		future<group> result(nullptr, [out](tutti_future *) {
			return group(std::exchange(out->made, nullptr));
		});

		result.handle_.reset(call(get(), arguments..., &out->made, o));
		return result;
	}
};

/* Joins the job, as tutti_init does, and leaves it when it is destroyed. */
class world : public group
{
public:
	explicit world(const tutti_config *config = nullptr)
	{
		tutti_group *joined = nullptr;

		check(tutti_init(config, &joined));
		handle_.reset(joined);
	}

	world(world &&) noexcept = default;
	world &operator=(world &&) = delete;

	~world()
	{
		if (handle_)
			tutti_finalize(handle_.release());
	}

	/* Unlike the destructor, this reports data that could not be delivered. */
	void finalize()
	{
		check(tutti_finalize(handle_.release()));
	}
};

/* Coroutines. */

/* The return type of a coroutine that has a group among its parameters. The coroutine starts at
 * once. Destroying a task waits for its end, except inside a callback, where it goes on alone. */
class [[nodiscard]] task
{
public:
	class promise_type
	{
	public:
		template <typename... Parameters>
		explicit promise_type(const Parameters &...parameters)
		{
			static_assert((std::derived_from<Parameters, group> || ...),
				      "a tutti::task needs a tutti::group among its parameters");
			(start(parameters), ...);
		}

		promise_type(const promise_type &) = delete;

		/* The coroutine's local variables are gone by now. */
		~promise_type()
		{
			tutti_complete(ended_, TUTTI_OK, nullptr);
			tutti_release(ended_);
		}

		task get_return_object()
		{
			return task({tutti_retain(ended_), [thrown = thrown_](tutti_future *) {
					     if (*thrown)
						     std::rethrow_exception(*thrown);
				     }});
		}

		std::suspend_never initial_suspend() const noexcept
		{
			return {};
		}

		std::suspend_never final_suspend() const noexcept
		{
			return {};
		}

		void return_void() const noexcept
		{
		}

		void unhandled_exception() const noexcept
		{
			*thrown_ = std::current_exception();
		}

	private:
		template <typename Parameter> void start(const Parameter &parameter)
		{
			if constexpr (std::derived_from<Parameter, group>)
				if (!ended_)
					ended_ = tutti_promise(parameter.get());
		}

		std::shared_ptr<std::exception_ptr> thrown_ =
			std::make_shared<std::exception_ptr>();
		tutti_future *ended_ = nullptr;
	};

	task(task &&) noexcept = default;
	task &operator=(task &&) = delete;

	~task()
	{
		if (ended_.handle())
			ended_.wait();
		ended_.detach();
	}

	/* Waits for the coroutine's end, and rethrows an exception that has left it. */
	void get()
	{
		ended_.get();
	}

	auto operator co_await()
	{
		return ended_.operator co_await();
	}

private:
	explicit task(future<> ended) : ended_(std::move(ended))
	{
	}

	future<> ended_;
};

} // namespace tutti

#endif
