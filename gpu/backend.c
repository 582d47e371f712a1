/* Fills in the table through which coll/ reaches the CUDA backend. */
#include "gpu/backend.h"

#include "gpu/device_op.h"
#include "gpu/recognise.h"

static bool present(void)
{
	return backend_listed() && backend_present();
}

static bool is_host_memory(const void *memory)
{
	struct error ignored;
	int device;

	return recognise(memory, &device, &ignored) && device == TUTTI_NO_DEVICE;
}

const struct backend cuda_backend = {
	.tripwire = &backend_tripwire,
	.present = present,
	.is_host_memory = is_host_memory,
	.claim = backend_claim,
	.begin_window = backend_begin_window,
	.end_window = backend_end_window,
	.post = backend_post,
	.detain = backend_detain,
	.detains = backend_detains,
	.forget = backend_forget,
	.stop = backend_stop,
};
