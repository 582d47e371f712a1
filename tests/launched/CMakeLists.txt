# The program that tests/net/launchers.c gives to real launchers: plain, and with each MPI there is.

add_executable(launched program.c)
target_link_libraries(launched PRIVATE tutti::tutti)
set(programs launched)

foreach(mpi ompi-c mpich)
	pkg_check_modules(launched_${mpi} QUIET IMPORTED_TARGET ${mpi})
	if(launched_${mpi}_FOUND)
		add_executable(launched_${mpi} program.c)
		target_compile_definitions(launched_${mpi} PRIVATE WITH_MPI)
		target_link_libraries(launched_${mpi} PRIVATE tutti::tutti PkgConfig::launched_${mpi})
		list(APPEND programs launched_${mpi})
	endif()
endforeach()

target_compile_definitions(tutti_tests PRIVATE TUTTI_LAUNCHED_DIR="${CMAKE_CURRENT_BINARY_DIR}")
if("net/launchers.c" MATCHES "${TUTTI_TEST_FILES}")
	add_dependencies(tutti_tests ${programs})
endif()
