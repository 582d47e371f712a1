/* Overlaps kernels with allreduces. Each layer's gradient is summed while the next is computed, and
 * is applied once its sum is there. The host only enqueues. */
#include <cstdio>
#include <cstdlib>
#include <cuda_runtime.h>
#include <tutti/tutti.h>

constexpr int LAYERS = 4, COUNT = 1 << 22, THREADS = 256, BLOCKS = COUNT / THREADS;

/* Stands for a backward pass: it takes a while to arrive at `value`. */
__global__ static void compute(float *gradient, float value)
{
	float x = 0;

	for (int i = 0; i < 4096; i++)
		x += value / 4096;
	gradient[blockIdx.x * blockDim.x + threadIdx.x] = x;
}

__global__ static void apply(float *weights, const float *gradient)
{
	unsigned i = blockIdx.x * blockDim.x + threadIdx.x;

	weights[i] -= gradient[i];
}

static void die(const char *message)
{
	fprintf(stderr, "overlap: %s\n", message);
	exit(1);
}

static void check(tutti_status status)
{
	if (status != TUTTI_OK)
		die(tutti_last_error());
}

static void check(cudaError_t error)
{
	if (error != cudaSuccess)
		die(cudaGetErrorString(error));
}

int main()
{
	tutti_group *world;
	tutti_future *sums[LAYERS];
	float *weights, *gradients, last;
	cudaStream_t stream;

	if (tutti_device_count() == 0)
		die(tutti_last_error());
	check(tutti_init(NULL, &world));

	int rank = tutti_rank(world), size = tutti_size(world);
	check(cudaSetDevice(rank % tutti_device_count()));
	check(cudaStreamCreate(&stream));
	check(cudaMalloc(&weights, sizeof(float[COUNT])));
	check(cudaMalloc(&gradients, sizeof(float[LAYERS][COUNT])));
	check(cudaMemsetAsync(weights, 0, sizeof(float[COUNT]), stream));

	/* A sum waits for the kernel before it, and the kernel after it does not wait for the sum.
	 */
	for (int layer = 0; layer < LAYERS; layer++) {
		float *gradient = gradients + layer * COUNT;

		compute<<<BLOCKS, THREADS, 0, stream>>>(gradient, float(rank + 1));
		check(cudaGetLastError());
		sums[layer] = tutti_allreduce(world, gradient, gradient, COUNT, TUTTI_F32,
					      TUTTI_SUM, TUTTI_OPTIONS(.stream = stream));
	}
	for (int layer = 0; layer < LAYERS; layer++) {
		check(tutti_stream_wait(sums[layer], stream));
		apply<<<BLOCKS, THREADS, 0, stream>>>(weights, gradients + layer * COUNT);
		check(cudaGetLastError());
	}

	/* Only the futures tell of a failure that came after their last copy or launch. */
	bool used_nccl = tutti_future_backend(sums[0]) == TUTTI_BACKEND_NCCL;
	for (tutti_future *sum : sums)
		check(tutti_await(sum));
	check(tutti_await(tutti_stream_future(world, stream)));
	check(cudaMemcpy(&last, weights + COUNT - 1, sizeof(last), cudaMemcpyDeviceToHost));
	printf("rank %d of %d, by %s: the last weight is %g\n", rank, size,
	       used_nccl ? "NCCL" : "staging", last);
	if (last != float(-LAYERS * size * (size + 1) / 2))
		die("that is wrong");

	check(tutti_finalize(world));
	check(cudaFree(gradients));
	check(cudaFree(weights));
	check(cudaStreamDestroy(stream));
	return 0;
}
