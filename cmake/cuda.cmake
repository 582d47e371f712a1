# Finds the CUDA toolkit's headers, which are optional: without them gpu/cuda/vendor.h declares what the
# library needs. Nothing of CUDA is ever linked into it.

option(TUTTI_CUDA_HEADERS "Compile against the headers of CUDA and NCCL where they are found" ON)

set(tutti_has_toolkit OFF)
if(TUTTI_CUDA_HEADERS)
	set(roots ${CUDAToolkit_ROOT} $ENV{CUDA_HOME} $ENV{CUDA_PATH} /usr/local/cuda)
	find_path(TUTTI_CUDA_INCLUDE cuda.h HINTS ${roots} PATH_SUFFIXES include)
	find_path(TUTTI_NCCL_INCLUDE nccl.h HINTS ${roots} PATH_SUFFIXES include)
	find_program(TUTTI_NVCC nvcc HINTS ${roots} PATH_SUFFIXES bin)
	if(TUTTI_NCCL_INCLUDE AND EXISTS ${TUTTI_CUDA_INCLUDE}/cublas_v2.h
			AND EXISTS ${TUTTI_CUDA_INCLUDE}/curand.h)
		set(tutti_has_toolkit ON)
		# Searched last, so that a folder such as /usr/include keeps its place.
		set(tutti_cuda_flags -DWITH_CUDA_HEADERS
			-idirafter${TUTTI_CUDA_INCLUDE} -idirafter${TUTTI_NCCL_INCLUDE})
	endif()
endif()
