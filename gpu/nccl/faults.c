/* Two more faults need no row, because a communicator's thread avoids them in every release. Before
 * 2.26, a non-blocking call lives in its thread's storage until the communicator's next call.
 * Before 2.24, ncclSend and ncclRecv can return ncclSuccess before their kernel is on the stream.
 */
#include "gpu/nccl/faults.h"

#include "gpu/cuda/libraries.h"

#define RELEASE(major, minor, patch) ((major)*10000 + (minor)*100 + (patch))

static const struct {
	int first, last;
} affected[] = {
	[FAULT_NONBLOCKING_HANGS] = {RELEASE(2, 26, 0), RELEASE(2, 26, 99)},
	[FAULT_SHORT_AVERAGE] = {RELEASE(2, 19, 0), RELEASE(2, 29, 3)},
};

bool nccl_has_fault(enum nccl_fault fault)
{
	int version = library_version(&nccl_library);

	return affected[fault].first <= version && version <= affected[fault].last;
}
