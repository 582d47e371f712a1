/* The PyTorch backend, as a Python module. PyTorch's headers take most of the time to compile, so
 * the backend is one translation unit, whose parts are the headers beside this file. */
#include "backend.hpp"

#include <pybind11/chrono.h>
#include <torch/csrc/utils/pybind.h>

PYBIND11_MODULE(_tutti_backend, module)
{
	using namespace tutti;
	using without_gil = pybind11::call_guard<pybind11::gil_scoped_release>;

	pthread_atfork(nullptr, nullptr, [] {
		forks++;
		exiting_thread = 0;
		callbacks_stopped = false;
		Finisher::forget();
		OpenGroups::forget();
	});
	pybind11::class_<Backend, c10d::Backend, c10::intrusive_ptr<Backend>>(module, "Backend")
		.def("join", &Backend::join, without_gil())
		.def("is_open", &Backend::is_open);
	module.def("open", &Backend::open, without_gil());
	module.def("abort_futures_on_interrupt", &Finisher::abort_futures_on_interrupt);
	module.def(
		"close_at_exit",
		[](bool abort) {
		OpenGroups::get().close_at_exit(abort ? PendingWork::abort
						      : PendingWork::continues);
		},
		without_gil());
	module.def(
		"finish_work",
		[](std::optional<milliseconds> limit) { return Finisher::get().finish(limit); },
		without_gil());
}
