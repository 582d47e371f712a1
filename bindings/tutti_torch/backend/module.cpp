/* The PyTorch backend, as a Python module. PyTorch's headers take most of the time to compile, so
 * the backend is one translation unit, whose parts are the headers beside this file. */
#include "elastic.hpp"
#include "process_group.hpp"
#include "reconfigure.hpp"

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
		Recorder::forget();
	});
	pybind11::class_<Network>(module, "Network")
		.def(pybind11::init([](bool one_host, std::string ifname) {
			return Network{one_host, std::move(ifname)};
		}));
	pybind11::class_<Backend, c10d::Backend, c10::intrusive_ptr<Backend>>(module, "Backend")
		.def("join", &Backend::join, without_gil())
		.def("average_compressed", &Backend::average_compressed, without_gil())
		.def("is_open", &Backend::is_open)
		.def("revoke", &Backend::revoke, without_gil())
		.def("was_revoked", [](Backend &backend) { return backend.revoked.load(); })
		.def("lost_ranks", &Backend::lost_ranks, without_gil())
		.def("_set_default_timeout", &Backend::setTimeout)
		.def_property_readonly("options", [](Backend &backend) { return backend.options; });
	pybind11::class_<Elastic, Backend, c10::intrusive_ptr<Elastic>>(module, "Elastic")
		.def_static("open", &Elastic::open, without_gil())
		.def("recover", &Elastic::recover, without_gil())
		.def("changed", &Elastic::changed, without_gil())
		.def("can_recover", &Elastic::can_recover)
		.def("joined_late", &Elastic::joined_late, without_gil());
	module.def("process_group", &ProcessGroup::make);
#ifdef C10D_BACKEND_HAS_RECONFIGURE
	pybind11::class_<Reconfigurable, Backend, c10::intrusive_ptr<Reconfigurable>>(
		module, "Reconfigurable")
		.def_static("open", &Reconfigurable::open, without_gil());
#endif
	module.def("configure_recorder", [](size_t capacity, bool stacks) {
		Recorder::get().configure(capacity, stacks);
	});
	module.def("recorded", [](bool with_stacks) { return Recorder::get().dump(with_stacks); });
	module.def("open", &Backend::open, without_gil());
	module.def("abort_futures_on_interrupt", &Finisher::abort_futures_on_interrupt);
	module.def(
		"close_at_exit",
		[](bool abort, const std::set<pid_t> &daemons) {
		OpenGroups::get().close_at_exit(abort ? PendingWork::abort : PendingWork::continues,
						daemons);
		},
		without_gil());
	module.def(
		"finish_work",
		[](std::optional<milliseconds> limit) { return Finisher::get().finish(limit); },
		without_gil());
}
