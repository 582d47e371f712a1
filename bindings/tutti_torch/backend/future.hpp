/* Tutti's futures in C++: owning one, waiting so that Ctrl-C works, and failures as exceptions. */
#pragma once

#include <pybind11/pybind11.h>

#include <atomic>
#include <c10/util/Exception.h>
#include <chrono>
#include <tutti/tutti.h>
#include <unistd.h>

namespace tutti
{

using std::chrono::milliseconds;

constexpr milliseconds SLICE{100}; /* of a wait; Python handles signals in between */

/* That led to this process. A forked child, such as a data loader's, must not touch its parent's
 * world, whose lock may have been held at the fork. */
inline unsigned forks;

struct Origin {
	unsigned forks = tutti::forks;

	bool inherited() const
	{
		return forks != tutti::forks;
	}

	void check() const
	{
		TORCH_CHECK(!inherited(), "a forked child cannot use its parent's process group");
	}
};

inline std::atomic<pid_t> exiting_thread; /* that is ending the process, or 0 */
inline std::atomic<bool> callbacks_stopped;
inline thread_local bool runs_callbacks;
inline thread_local bool handles_signal; /* a Python handler runs inside one of our waits */

/* Whether the process is ending without this thread, as it does for a daemon thread. */
inline bool is_abandoned_thread()
{
	pid_t exiting = exiting_thread;

	return exiting && exiting != gettid() && (!runs_callbacks || callbacks_stopped);
}

/* An abandoned thread must not return to Python. It would print an error that only the exit has
 * caused, and Python aborts the process if it ends a thread inside PyTorch's C++ code. */
[[noreturn]] inline void stop_thread()
{
	if (Py_IsInitialized() && PyGILState_Check())
		PyEval_SaveThread();
	for (;;)
		pause();
}

struct Release : Origin {
	void operator()(tutti_future *future) const
	{
		if (!inherited())
			tutti_release(future);
	}
};

using Future = std::unique_ptr<tutti_future, Release>;

[[noreturn]] inline void raise(tutti_status status, const std::string &story)
{
	std::string message = c10::str("Tutti ", tutti_status_name(status), " error: ", story);

	if (status == TUTTI_PEER_LOST)
		C10_THROW_ERROR(DistNetworkError, message);
	C10_THROW_ERROR(DistBackendError, message);
}

inline void check(tutti_future *future)
{
	if (tutti_status status = tutti_test(future))
		raise(status, tutti_future_error(future));
}

/* Throws what a Python signal handler raises. Only the main thread runs those. */
inline void check_signals()
{
	if (gettid() != getpid() || !Py_IsInitialized())
		return;

	pybind11::gil_scoped_acquire gil;
	bool outer = std::exchange(handles_signal, true);
	int raised = PyErr_CheckSignals();

	handles_signal = outer;
	if (raised)
		throw pybind11::error_already_set();
}

/* False if `limit` has passed; zero is no limit. An interrupt aborts the future. */
inline bool wait_for(tutti_future *future, milliseconds limit = {})
{
	bool limited = limit.count() > 0;

	for (milliseconds left = limited ? limit : milliseconds::max(); left.count() > 0;
	     left -= SLICE) {
		tutti_status status = tutti_wait(future, std::min(left, SLICE).count());

		if (is_abandoned_thread()) {
			if (!runs_callbacks)
				tutti_abort(future);
			stop_thread();
		}
		if (status != TUTTI_PENDING)
			return true;
		try {
			check_signals();
		} catch (...) {
			tutti_abort(future);
			throw;
		}
	}
	return false;
}

inline void await(const Future &future)
{
	wait_for(future.get());
	check(future.get());
}

} // namespace tutti
