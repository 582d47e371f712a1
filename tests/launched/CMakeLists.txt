# The programs that tests/net/launchers.c and mpi.c give to real launchers: plain, and with each MPI
# there is.

add_executable(stand_in stand_in.c)
set(programs stand_in)

function(add_launched suffix)
	add_executable(launched${suffix} program.c)
	add_executable(steps${suffix} mpi_steps.c)
	target_include_directories(steps${suffix} PRIVATE ${PROJECT_SOURCE_DIR})
	target_link_libraries(steps${suffix} PRIVATE tutti_harness)
	foreach(program launched${suffix} steps${suffix})
		target_link_libraries(${program} PRIVATE tutti::tutti ${ARGN})
		if(ARGN)
			target_compile_definitions(${program} PRIVATE WITH_MPI)
		endif()
	endforeach()
	set(programs ${programs} launched${suffix} steps${suffix} PARENT_SCOPE)
endfunction()

add_launched("")
foreach(mpi ompi-c mpich)
	pkg_check_modules(launched_${mpi} QUIET IMPORTED_TARGET ${mpi})
	if(launched_${mpi}_FOUND)
		add_launched(_${mpi} PkgConfig::launched_${mpi})
	endif()
endforeach()

target_compile_definitions(tutti_tests PRIVATE TUTTI_LAUNCHED_DIR="${CMAKE_CURRENT_BINARY_DIR}")
if("net/launchers.c" MATCHES "${TUTTI_TEST_FILES}" OR "net/mpi.c" MATCHES "${TUTTI_TEST_FILES}")
	add_dependencies(tutti_tests ${programs})
endif()
