# The MPI plug-ins, libtutti-openmpi.so and libtutti-mpich.so, which lie beside the library. The
# second name stands for every MPI that is not Open MPI or made from it.

function(add_mpi_plugin family library)
	add_library(tutti-${family} MODULE mpi.c)
	set_target_properties(tutti-${family} PROPERTIES
		LIBRARY_OUTPUT_DIRECTORY $<TARGET_FILE_DIR:tutti>
		C_VISIBILITY_PRESET hidden
		INSTALL_RPATH_USE_LINK_PATH ON)
	target_include_directories(tutti-${family} PRIVATE ${PROJECT_SOURCE_DIR})
	target_link_libraries(tutti-${family} PRIVATE ${library} Threads::Threads)
	add_dependencies(tutti tutti-${family})
	message(STATUS "MPI plug-in: ${family}, from ${library}")
endfunction()

pkg_check_modules(openmpi QUIET IMPORTED_TARGET ompi-c)
pkg_check_modules(mpich QUIET IMPORTED_TARGET mpich)

# The MPI that the user names, or one that pkg-config does not know.
if(MPI_C_COMPILER OR NOT (openmpi_FOUND OR mpich_FOUND))
	if(MPI_C_COMPILER)
		set(required REQUIRED)
	endif()
	find_package(MPI 3.0 QUIET ${required} COMPONENTS C)
endif()
if(MPI_C_FOUND)
	include(CheckSymbolExists)
	set(CMAKE_REQUIRED_LIBRARIES MPI::MPI_C)
	set(CMAKE_REQUIRED_QUIET ON)
	check_symbol_exists(OPEN_MPI mpi.h TUTTI_MPI_IS_OPEN_MPI)
	if(TUTTI_MPI_IS_OPEN_MPI)
		add_mpi_plugin(openmpi MPI::MPI_C)
	else()
		add_mpi_plugin(mpich MPI::MPI_C)
	endif()
endif()

foreach(family openmpi mpich)
	if(${family}_FOUND AND NOT TARGET tutti-${family})
		add_mpi_plugin(${family} PkgConfig::${family})
	endif()
endforeach()
