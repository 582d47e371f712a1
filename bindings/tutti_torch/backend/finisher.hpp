/* The threads that settle the jobs for which no caller waits, and so run PyTorch's callbacks.
 * Tutti's loop only queues a job here. A callback may itself wait for a future, as PowerSGD's do,
 * so there is always a spare thread. */
#pragma once

#include "job.hpp"
#include "world.hpp"

#include <condition_variable>
#include <csignal>
#include <deque>
#include <semaphore.h>
#include <set>
#include <thread>
#include <unordered_map>

namespace tutti
{

class Finisher
{
public:
	/* It is never destroyed, since its threads outlive everything else. */
	static Finisher &get()
	{
		if (!instance) {
			Finisher *none = nullptr, *fresh = new Finisher;

			if (!instance.compare_exchange_strong(none, fresh))
				delete fresh;
		}
		return *instance;
	}

	/* In a forked child, which has none of the threads. */
	static void forget()
	{
		instance = nullptr;
	}

	/* Holds the job until its future is done, and then settles it. A job that outlives its
	 * group comes with its world, which has to stay open as long. */
	void follow(const std::shared_ptr<Job> &job, const std::shared_ptr<World> &world = {})
	{
		{
			std::lock_guard lock(mutex_);
			auto [entry, added] = followed_.try_emplace(job.get(), Followed{job, {}});

			if (world)
				entry->second.world = world;
			if (!added)
				return;
			keep_a_spare();
		}
		if (tutti_on_done(job->future.get(), on_done, job.get()) != TUTTI_OK) {
			tutti_abort(job->future.get());
			on_done(nullptr, job.get());
		}
	}

	void abort_if(c10::function_ref<bool(const Job &)> chosen)
	{
		std::unique_lock lock(mutex_);
		std::vector<Followed> jobs = take(true);
		lock.unlock();

		for (const auto &[job, world] : jobs)
			if (chosen(*job))
				tutti_abort(job->future.get());
	}

	/* Waits for all jobs and their callbacks before Python exits, which would kill a thread
	 * that still wants the GIL. If jobs are still pending after `limit`, no more are settled,
	 * and it returns the addresses of their worlds, which are never freed here. */
	std::set<uintptr_t> finish(std::optional<milliseconds> limit)
	{
		auto start = std::chrono::steady_clock::now();
		std::unique_lock lock(mutex_);
		std::set<uintptr_t> worlds;

		while (!idle_.wait_for(lock, SLICE, [&] { return followed_.empty() && !busy_; })) {
			if (limit && std::chrono::steady_clock::now() - start >= *limit)
				for (const auto &[key, followed] : followed_)
					if (followed.world)
						worlds.insert(followed.world->abandon());
			if ((callbacks_stopped = !worlds.empty()))
				break;
			lock.unlock();
			check_signals();
			lock.lock();
		}
		return worlds;
	}

	/* Nothing can interrupt a wait for one of PyTorch's futures, such as DDP's at the end of a
	 * backward pass. So Ctrl-C also aborts their operations. The caller has made sure that it
	 * raises KeyboardInterrupt, and a handler that the program installs later replaces ours. */
	static void abort_futures_on_interrupt()
	{
		struct sigaction action {
		};

		sigaction(SIGINT, nullptr, &action);
		if ((action.sa_flags & SA_SIGINFO) || action.sa_handler == SIG_DFL ||
		    action.sa_handler == SIG_IGN || action.sa_handler == on_interrupt)
			return;
		python_handler = std::exchange(action.sa_handler, on_interrupt);
		sigaction(SIGINT, &action, nullptr);
	}

private:
	static constexpr int THREADS_MAX = 256, SPARES_MAX = 4;

	struct Followed {
		std::shared_ptr<Job> job;
		std::shared_ptr<World> world;
	};

	Finisher()
	{
		sem_init(&wake_, 0, 0);
	}

	static void on_interrupt(int number)
	{
		python_handler(number);
		if (Finisher *finisher = instance) {
			finisher->interrupted_ = true;
			sem_post(&finisher->wake_);
		}
	}

	static void on_done(tutti_future *, void *job)
	{
		Finisher &finisher = get();

		{
			std::lock_guard lock(finisher.mutex_);
			finisher.due_.push_back(static_cast<Job *>(job));
		}
		sem_post(&finisher.wake_);
	}

	/* With the lock. */
	void keep_a_spare()
	{
		if (threads_ > busy_ || threads_ == THREADS_MAX)
			return;
		try {
			std::thread(&Finisher::run, this).detach();
			threads_++;
		} catch (const std::system_error &) {
			/* The threads that there are will get to it, and the next job tries again.
			 */
		}
	}

	/* With the lock: the jobs that this wake is about. */
	std::vector<Followed> take(bool all)
	{
		std::vector<Followed> jobs;

		if (all) {
			for (const auto &entry : followed_)
				jobs.push_back(entry.second);
		} else if (!due_.empty()) {
			jobs.push_back(std::move(followed_.extract(due_.front()).mapped()));
			due_.pop_front();
		}
		return jobs;
	}

	/* A new thread's device is GPU 0. PyTorch's guards go back to the thread's device when they
	 * end, which would make a CUDA context there. */
	static void use_device(c10::Device device)
	{
		c10::impl::VirtualGuardImpl(device.type()).uncheckedSetDevice(device);
	}

	void run()
	{
		pthread_setname_np(pthread_self(), "tutti finisher");
		runs_callbacks = true;
		for (;;) {
			if (sem_wait(&wake_) != 0)
				continue;

			bool interrupted = interrupted_.exchange(false);
			std::unique_lock lock(mutex_);
			std::vector<Followed> jobs = take(interrupted);
			busy_++;
			keep_a_spare();
			lock.unlock();

			for (const auto &[job, world] : jobs) {
				if (job->stream)
					use_device(job->stream->device());
				if (!interrupted && wait_for(job->future.get()))
					job->settle();
				else if (job->promise_if_any())
					tutti_abort(job->future.get());
			}
			jobs.clear();

			lock.lock();
			busy_--;
			idle_.notify_all();
			if (threads_ - busy_ > SPARES_MAX) {
				threads_--;
				return;
			}
		}
	}

	static inline std::atomic<Finisher *> instance;
	static inline void (*python_handler)(int);

	sem_t wake_; /* counts due jobs and interrupts; a signal handler may post it */
	std::atomic<bool> interrupted_ = false;
	std::mutex mutex_;
	std::condition_variable idle_;
	std::unordered_map<Job *, Followed> followed_;
	std::deque<Job *> due_;
	int threads_ = 0, busy_ = 0;
};

} // namespace tutti
