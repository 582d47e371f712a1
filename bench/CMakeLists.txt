# compare.py builds the MPI peer with each MPI's own compiler. This target only puts the file into
# compile_commands.json, for the linter and for editors.
pkg_search_module(MPI QUIET IMPORTED_TARGET ompi-c mpich)
if(MPI_FOUND)
	add_library(mpi_peer OBJECT EXCLUDE_FROM_ALL mpi_peer.c loops/with_mpi.c)
	target_include_directories(mpi_peer PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
	target_link_libraries(mpi_peer PRIVATE PkgConfig::MPI)
endif()

add_executable(failure_times EXCLUDE_FROM_ALL failure_times.c)
target_link_libraries(failure_times PRIVATE tutti::tutti)

pkg_check_modules(LIBUV QUIET IMPORTED_TARGET libuv)
if(LIBUV_FOUND)
	add_executable(loops_tutti EXCLUDE_FROM_ALL loops/measure.c loops/with_tutti.c)
	target_include_directories(loops_tutti PRIVATE ${PROJECT_SOURCE_DIR})
	target_link_libraries(loops_tutti PRIVATE tutti::tutti PkgConfig::LIBUV)
endif()
