# gpu_tests, which tests/gpu.c runs on the simulated libraries in sim/, and `./dev gpu-check` on
# whatever driver there is. Both need the toolkit's headers.

add_compile_options(${tutti_cuda_flags})
include_directories(${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
add_custom_target(gpu_sim)

function(simulate name version)
	add_library(sim_${name} SHARED EXCLUDE_FROM_ALL ${ARGN})
	set_target_properties(sim_${name} PROPERTIES
		OUTPUT_NAME ${name} SOVERSION ${version} LIBRARY_OUTPUT_DIRECTORY sim BUILD_RPATH_USE_ORIGIN ON)
	target_link_libraries(sim_${name} PRIVATE Threads::Threads m)
	if(NOT name STREQUAL cuda)
		target_link_libraries(sim_${name} PRIVATE sim_cuda)
	endif()
	add_dependencies(gpu_sim sim_${name})
endfunction()

simulate(cuda 1 sim/driver.c sim/memory.c sim/streams.c sim/work.c)
simulate(nccl 2 sim/nccl.c sim/nccl_kernel.c ../coll/kernels_reference.c)
target_compile_options(sim_nccl PRIVATE -Wno-missing-prototypes) # nccl.h has () for (void)
simulate(cublas 13 sim/cublas.c)
simulate(curand 10 sim/curand.c)

file(GLOB sources CONFIGURE_DEPENDS *.c ../coll/model/*.c)
add_executable(gpu_tests EXCLUDE_FROM_ALL ${sources} ../coll/kernels_reference.c)
target_link_libraries(gpu_tests PRIVATE tutti_harness tutti::tutti m ${CMAKE_DL_LIBS})

target_compile_definitions(tutti_tests PRIVATE
	TUTTI_GPU_TESTS_DIR="${CMAKE_CURRENT_BINARY_DIR}" TUTTI_CUDA_INCLUDE="${TUTTI_CUDA_INCLUDE}")
if("gpu.c" MATCHES "${TUTTI_TEST_FILES}")
	add_dependencies(tutti_tests gpu_tests gpu_sim)
endif()
if("coll/null_arguments.c" MATCHES "${TUTTI_TEST_FILES}")
	add_dependencies(tutti_tests gpu_sim)
endif()
