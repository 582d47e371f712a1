/* A user's program on tutti.hpp. Two ranks run it, and print what program.c prints. */
#include <tutti/tutti.hpp>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <unistd.h>

#define CHECK(condition) ((condition) ? void() : fail(__LINE__, #condition))
#define CHECK_FAILS(call, wanted, part) \
	check_fails( \
		__LINE__, [&] { (call).get(); }, wanted, part)

static_assert(tutti::type_of<long long> == TUTTI_I64 && tutti::type_of<uint16_t> == TUTTI_U16);
static_assert(std::convertible_to<std::span<float>, tutti::output>);
static_assert(std::convertible_to<const std::string &, tutti::input>);
static_assert(!std::convertible_to<const std::vector<float> &, tutti::output>);
static_assert(!std::convertible_to<std::vector<float>, tutti::input>, "a temporary would dangle");
static_assert(!std::convertible_to<const float, tutti::input>, "a temporary would dangle");
static_assert(!std::convertible_to<std::vector<std::string> &, tutti::input>);
static_assert(!std::copyable<tutti::future<>> && !std::copyable<tutti::group>);

using ints = std::vector<int>;

[[noreturn]] static void fail(int line, const char *what)
{
	std::fprintf(stderr, "program.cpp:%d: %s\n", line, what);
	std::_Exit(1);
}

static void check_fails(int line, const std::function<void()> &call, tutti_status wanted,
			const char *part)
{
	try {
		call();
	} catch (const tutti::error &error) {
		if (error.status() == wanted && std::strstr(error.what(), part))
			return;
		fail(line, error.what());
	}
	fail(line, "it has succeeded");
}

static void collectives(const tutti::group &group)
{
	int rank = group.rank(), mine = 10 + rank, one = 0;
	ints two(2), pair = {mine, 2 * mine};
	tutti_f32_i32 best = {float(rank), 7 * rank};

	group.allgather(mine, two).get();
	CHECK((two == ints{10, 11}));
	group.alltoall(pair, two).get();
	CHECK((two == ints{10 << rank, 11 << rank}));
	group.reduce_scatter(pair, one, TUTTI_SUM).get();
	CHECK(one == 21 << rank);
	group.scatter(rank ? pair : tutti::input(), one, 1).get();
	CHECK(one == 11 << rank);
	group.gather(mine, rank ? tutti::output() : two, 0).get();
	CHECK(rank || (two == ints{10, 11}));
	group.reduce(mine, one, TUTTI_PRODUCT, 1).get();
	CHECK(one == (rank ? 110 : 11));
	group.scan(mine, one, TUTTI_SUM).get();
	CHECK(one == (rank ? 21 : 10));
	group.exscan(mine, one, TUTTI_SUM).get();
	CHECK(one == 10);
	group.broadcast(std::span(pair).first(1), 1).get();
	CHECK((pair == ints{11, 2 * mine}));
	group.allreduce(best, TUTTI_MAXLOC).get();
	CHECK(best.index == 7);
}

static void bad_buffers(const tutti::group &group)
{
	ints two(2), three(3);
	float wrong[2];

	if (group.rank() == 0)
		CHECK_FAILS(group.allreduce(two, three, TUTTI_SUM), TUTTI_INVALID,
			    "allreduce: in has 2 i32 and out has 3 i32");
	else
		CHECK_FAILS(group.allreduce(two, TUTTI_SUM), TUTTI_ABORTED, "bad argument");
	CHECK_FAILS(group.allreduce(two, wrong, TUTTI_SUM), TUTTI_INVALID, "out has 2 f32");
	CHECK_FAILS(group.alltoall(three, three), TUTTI_INVALID, "must be 2 and 2 blocks");
	CHECK_FAILS(group.recv(three, {1, {2}, {3}}, 0, 0), TUTTI_INVALID, "past the end");
	CHECK_FAILS(tutti::group().allgather(two, three), TUTTI_INVALID, "group is NULL");
	group.barrier().get();
}

static void messages(const tutti::group &group)
{
	int peer = 1 - group.rank();
	ints grid = {0, 1 + peer, 0, 3 + peer};
	const tutti_layout column = {1, {2}, {2}};
	auto ghosts = group.recv(grid, column, TUTTI_ANY_SOURCE, 0);

	group.all(ghosts, group.send(std::span(grid).subspan(1), column, peer, 0)).get();
	CHECK(ghosts.get().source == peer && ghosts.get().count == 2);
	CHECK((grid == ints{2 - peer, 1 + peer, 4 - peer, 3 + peer}));

	group.all(group.recv(grid, group.rank(), 6)).detach();
	group.send(peer, group.rank(), 6).get();
	tutti::future<>(tutti_quiesce(group.get(), grid.data(), sizeof(int))).get();
	CHECK(grid[0] == peer);

	auto never = group.recv(grid, peer, 1);
	auto soon = group.timer(1);
	CHECK(group.any(never, soon).get() == 1 && never.wait(0) == TUTTI_PENDING);
	never = group.recv(grid, peer, 2);
	CHECK(tutti_pending(group.get(), nullptr, 0) == 1);
	never = {};

	auto first = group.any(group.recv(grid, peer, 3), group.timer(1));
	CHECK(first.get() == 1 && tutti_pending(group.get(), nullptr, 0) == 1);
	first = {};
	CHECK(tutti_pending(group.get(), nullptr, 0) == 0);
}

static void groups(const tutti::world &world)
{
	tutti::group group(world.get());

	CHECK(bool(world.create(ints{1}).get()) == (world.rank() == 1));
	group = group.split(0, -world.rank(), TUTTI_OPTIONS(.name = "reversed")).get();
	group = group.shrink().get();
	CHECK(group.rank() == 1 - world.rank());
	CHECK(!group.agree(world.rank() == 0).get() && group.agree(true).get());
	CHECK(world.split(0, 0).wait() == TUTTI_OK);
}

static tutti::task average(const tutti::group &group, std::span<float> gradient, int steps)
{
	for (int step = 0; step < steps; step++) {
		co_await group.allreduce(gradient, TUTTI_AVG);
		co_await group.timer(1);
	}
}

static tutti::task converse(int &got, const tutti::group &group)
{
	int rank = group.rank();
	std::vector<float> gradient(100000, float(rank));
	auto sent = group.send(rank, 1 - rank, 3);
	auto [source, count] = co_await group.recv(got, TUTTI_ANY_SOURCE, 3);

	co_await sent;
	co_await average(group, gradient, 3);
	CHECK(source == 1 - rank && count == 1 && gradient.back() == 0.5F);

	auto late = group.recv(got, 0, 4, TUTTI_OPTIONS(.timeout_ms = 1));
	co_await late;
}

/* A coroutine type whose owner destroys it while it is suspended. */
struct cancellable {
	struct promise_type {
		cancellable get_return_object()
		{
			return {std::coroutine_handle<promise_type>::from_promise(*this)};
		}
		std::suspend_never initial_suspend()
		{
			return {};
		}
		std::suspend_always final_suspend() noexcept
		{
			return {};
		}
		void return_void()
		{
		}
		void unhandled_exception()
		{
			fail(__LINE__, "a destroyed coroutine was resumed");
		}
	};

	std::coroutine_handle<> coroutine;
};

static cancellable wait_for_nothing(const tutti::group &group)
{
	int never = 0;

	co_await group.recv(never, group.rank(), 5);
}

static void coroutines(const tutti::group &group)
{
	int got = -1;
	float value = float(group.rank());

	CHECK_FAILS(converse(got, group), TUTTI_TIMEOUT, "with tag 4");
	CHECK(got == 1 - group.rank());
	{
		auto unawaited = average(group, {&value, 1}, 2);
	}
	CHECK(value == 0.5F);
	wait_for_nothing(group).coroutine.destroy();
	CHECK(tutti_pending(group.get(), nullptr, 0) == 0);
}

/* A step that fails once: rank 1 revokes the group, and rank 0 is told so. */
static void take_step(const tutti::group &group, int &attempts)
{
	if (attempts++ == 0 && group.rank() == 1)
		group.revoke("a client has gone");
	try {
		group.barrier().get();
	} catch (const tutti::error &error) {
		CHECK(std::strstr(error.what(), "a client has gone"));
		CHECK(error.culprits().size() == 1 && error.culprits()[0] == 1);
		group.changed().get();
		throw;
	}
}

static tutti::group step_until_it_works(tutti::group group, int &state)
{
	for (;;) {
		try {
			take_step(group, state);
			return group;
		} catch (const tutti::error &error) {
			if (error.status() == TUTTI_INVALID || error.status() == TUTTI_MISMATCH)
				throw;
		}
		group = group.recover().get();
	}
}

static void recovery(tutti::group first)
{
	int attempts = 0;
	tutti::group group = step_until_it_works(std::move(first), attempts).grow().get();

	CHECK(attempts == 2 && group.size() == 2 && !group.joined_late());
	CHECK(group.member(group.rank()).pid == getpid());
	check_fails(
		__LINE__, [&] { group.evict(2); }, TUTTI_INVALID, "rank");
	group.barrier().get();
}

static void first_steps()
{
	tutti::world world;
	std::vector<int> values(1000, 10 + world.rank());

	world.allreduce(values, TUTTI_SUM).get();
	std::printf("rank %d of %d, version %s: %d\n", world.rank(), world.size(), tutti_version(),
		    values[0]);
}

int main()
try {
	first_steps();
	for (tutti_progress progress : {TUTTI_PROGRESS_THREAD, TUTTI_PROGRESS_CALLER}) {
		tutti::world world(TUTTI_CONFIG(.progress = progress, .timeout_ms = 60000));

		collectives(world);
		bad_buffers(world);
		messages(world);
		groups(world);
		coroutines(world);
		recovery(world.split(0, 0).get());
		world.finalize();
	}
} catch (const std::exception &error) {
	fail(__LINE__, error.what());
}
