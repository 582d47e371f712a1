# compare.py builds the peers, with each MPI's own compiler. Their targets only put the files into
# compile_commands.json, for the linter and for editors.
pkg_search_module(MPI QUIET IMPORTED_TARGET ompi-c mpich)
if(MPI_FOUND)
	add_library(mpi_peer OBJECT EXCLUDE_FROM_ALL mpi_peer.c loops/with_mpi.c)
	target_include_directories(mpi_peer PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
	target_link_libraries(mpi_peer PRIVATE PkgConfig::MPI)
endif()

add_library(bare_peer OBJECT EXCLUDE_FROM_ALL bare_peer.c)
target_include_directories(bare_peer PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)

add_executable(failure_times EXCLUDE_FROM_ALL failure_times.c)
target_link_libraries(failure_times PRIVATE tutti::tutti)

add_executable(recovery_times EXCLUDE_FROM_ALL recovery_times.c)
target_link_libraries(recovery_times PRIVATE tutti::tutti)

pkg_check_modules(LIBUV QUIET IMPORTED_TARGET libuv)
if(LIBUV_FOUND)
	add_executable(loops_tutti EXCLUDE_FROM_ALL loops/measure.c loops/with_tutti.c)
	target_include_directories(loops_tutti PRIVATE ${PROJECT_SOURCE_DIR})
	target_link_libraries(loops_tutti PRIVATE tutti::tutti PkgConfig::LIBUV)
endif()

add_executable(socket_calls EXCLUDE_FROM_ALL socket_calls.c)
target_link_libraries(socket_calls PRIVATE PkgConfig::TUTTI_MODULES)

add_executable(tls_stream EXCLUDE_FROM_ALL tls_stream.c)
target_link_libraries(tls_stream PRIVATE PkgConfig::TUTTI_MODULES)

add_executable(stall EXCLUDE_FROM_ALL stall.c)
target_link_libraries(stall PRIVATE tutti::tutti)

add_executable(overtake EXCLUDE_FROM_ALL overtake.c)
target_link_libraries(overtake PRIVATE tutti::tutti)

add_executable(compressed EXCLUDE_FROM_ALL compressed.c)
target_link_libraries(compressed PRIVATE tutti::tutti m)

add_executable(delay EXCLUDE_FROM_ALL delay.c)

add_executable(bench_threads EXCLUDE_FROM_ALL threads.c)
set_target_properties(bench_threads PROPERTIES OUTPUT_NAME threads)
target_link_libraries(bench_threads PRIVATE tutti::tutti Threads::Threads)

if(tutti_has_toolkit)
	add_executable(gpu_bench EXCLUDE_FROM_ALL gpu_bench.c)
	target_compile_options(gpu_bench PRIVATE ${tutti_cuda_flags})
	target_link_libraries(gpu_bench PRIVATE tutti::tutti ${CMAKE_DL_LIBS})
endif()
