/* Gives a CPU build of PyTorch the devices, streams and events of the simulated CUDA driver, and
 * tensors in its memory. PyTorch has no kernels for those tensors, but can pass them to a backend.
 * Each thread starts on device 0, and contexts are made where the CUDA runtime makes them. */
#include <ATen/dlpack.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <cuda.h>

namespace
{

using c10::Device;
using c10::Stream;

thread_local c10::DeviceIndex current_device;
thread_local c10::StreamId current_stream;

void check(CUresult result)
{
	TORCH_CHECK(result == CUDA_SUCCESS, "the simulated driver fails with ", int{result});
}

/* Like cudaSetDevice, it makes a context. */
void set_device(c10::DeviceIndex device)
{
	CUcontext context;

	check(cuDevicePrimaryCtxRetain(&context, device));
	check(cuCtxSetCurrent(context));
	current_device = device;
}

CUstream handle_of(Stream stream)
{
	return reinterpret_cast<CUstream>(stream.id());
}

struct Guard final : c10::impl::DeviceGuardImplInterface {
	c10::DeviceType type() const override
	{
		return c10::kCUDA;
	}

	c10::DeviceIndex deviceCount() const noexcept override
	{
		int count = 0;

		cuDeviceGetCount(&count);
		return count;
	}

	Device getDevice() const override
	{
		return {c10::kCUDA, current_device};
	}

	void setDevice(Device device) const override
	{
		set_device(device.index());
	}

	void uncheckedSetDevice(Device device) const noexcept override
	{
		current_device = device.index();
	}

	Device exchangeDevice(Device device) const override
	{
		Device before = getDevice();

		setDevice(device);
		return before;
	}

	Stream getStream(Device device) const override
	{
		return Stream(Stream::UNSAFE, device, current_stream);
	}

	Stream getStreamFromGlobalPool(Device device, bool) const override
	{
		return Stream(Stream::DEFAULT, device);
	}

	Stream exchangeStream(Stream stream) const override
	{
		return Stream(Stream::UNSAFE, stream.device(),
			      std::exchange(current_stream, stream.id()));
	}

	void *getStreamNativeHandle(Stream stream) const override
	{
		return handle_of(stream);
	}

	/* PyTorch's own also ends by setting the thread's device again. */
	void record(void **event, const Stream &stream, c10::DeviceIndex,
		    c10::EventFlag) const override
	{
		Device before = exchangeDevice(stream.device());

		if (!*event)
			check(cuEventCreate(reinterpret_cast<CUevent *>(event),
					    CU_EVENT_DISABLE_TIMING));
		check(cuEventRecord(static_cast<CUevent>(*event), handle_of(stream)));
		setDevice(before);
	}

	void block(void *event, const Stream &stream) const override
	{
		Device before = exchangeDevice(stream.device());

		check(cuStreamWaitEvent(handle_of(stream), static_cast<CUevent>(event), 0));
		setDevice(before);
	}
};

} // namespace

/* Makes the device current, and a new stream of it, which it returns. */
extern "C" CUstream start(int device)
{
	static Guard guard;
	CUstream stream;

	c10::impl::DeviceGuardImplRegistrar registrar(c10::kCUDA, &guard);
	check(cuInit(0));
	set_device(device);
	check(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
	current_stream = reinterpret_cast<c10::StreamId>(stream);
	return stream;
}

/* Of float32, on the current device. It lasts as long as the process. */
extern "C" DLManagedTensor *new_tensor(int64_t count)
{
	auto *made = new DLManagedTensor{};
	CUdeviceptr memory;

	check(cuMemAlloc(&memory, count * sizeof(float)));
	made->dl_tensor.data = reinterpret_cast<void *>(memory);
	made->dl_tensor.device = {kDLCUDA, current_device};
	made->dl_tensor.dtype = {kDLFloat, 32, 1};
	made->dl_tensor.ndim = 1;
	made->dl_tensor.shape = new int64_t{count};
	return made;
}
