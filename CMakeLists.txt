# The library. The command, the tests and the rest have lists of their own.
cmake_minimum_required(VERSION 3.21)
project(tutti DESCRIPTION "Asynchronous collective operations" LANGUAGES C)

# A project that embeds Tutti gets the library and the command, and asks for anything more.
option(TUTTI_INSTALL "Have cmake --install copy Tutti" ${PROJECT_IS_TOP_LEVEL})
option(TUTTI_STATIC "Build the static library too" ${PROJECT_IS_TOP_LEVEL})
option(TUTTI_MPI "Build a plug-in for each MPI that is found" ${PROJECT_IS_TOP_LEVEL})
option(TUTTI_TESTS "Build the tests, which need Criterion" OFF)
option(TUTTI_EXAMPLES "Build the examples" OFF)
option(TUTTI_BENCH "Define the targets in bench/" OFF)
option(TUTTI_PYTHON "Build the Python package's native part; pip sets this" OFF)
option(TUTTI_WERROR "Treat warnings as errors" OFF)
option(TUTTI_LTO "Optimise the library at link time, where the compiler can" ON)
set(TUTTI_SANITIZE "" CACHE STRING "Sanitizers, as -fsanitize takes them: address,undefined")

if(TUTTI_INSTALL)
	include(GNUInstallDirs)
endif()
include(cmake/version.cmake)
include(cmake/flags.cmake)
include(cmake/cuda.cmake)

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
set(tutti_modules liburing>=2.3 libssl libcrypto)
pkg_check_modules(TUTTI_MODULES REQUIRED IMPORTED_TARGET ${tutti_modules})
set(tutti_libraries PkgConfig::TUTTI_MODULES Threads::Threads m ${CMAKE_DL_LIBS})

# The library's objects, which tests of its internals link directly.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS runtime/*.c net/*.c coll/*.c gpu/*.c diag/*.c world/*.c
	workers/*.c)
# Only the headers of libfabric are needed to build. Its library is loaded at run time.
pkg_check_modules(tutti_libfabric QUIET libfabric)
find_path(TUTTI_LIBFABRIC_INCLUDE_DIR rdma/fabric.h HINTS ${tutti_libfabric_INCLUDE_DIRS}
	DOC "The folder of rdma/fabric.h")
if(NOT TUTTI_LIBFABRIC_INCLUDE_DIR)
	message(STATUS "rdma/fabric.h was not found, so there is no ofi transport")
	list(FILTER sources EXCLUDE REGEX "/net/transport/ofi/(ofi_|fabric|provider)")
endif()
add_library(tutti_objects OBJECT ${sources})
if(TUTTI_LIBFABRIC_INCLUDE_DIR)
	target_include_directories(tutti_objects SYSTEM PUBLIC ${TUTTI_LIBFABRIC_INCLUDE_DIR})
	target_compile_definitions(tutti_objects PUBLIC WITH_LIBFABRIC)
endif()
set_target_properties(tutti_objects PROPERTIES
	POSITION_INDEPENDENT_CODE ON
	C_VISIBILITY_PRESET hidden
	INTERPROCEDURAL_OPTIMIZATION ${tutti_lto})
target_include_directories(tutti_objects PUBLIC include .)
target_compile_definitions(tutti_objects PRIVATE TUTTI_VERSION="${PROJECT_VERSION}")
target_compile_options(tutti_objects PRIVATE -fno-semantic-interposition -fno-plt ${tutti_cuda_flags})
target_link_libraries(tutti_objects PUBLIC ${tutti_libraries})

# Only the header of PMIx is needed to build. Its library is loaded at run time.
pkg_check_modules(tutti_pmix QUIET pmix)
find_path(TUTTI_PMIX_INCLUDE_DIR pmix.h HINTS ${tutti_pmix_INCLUDE_DIRS} DOC "The folder of pmix.h")
if(TUTTI_PMIX_INCLUDE_DIR)
	target_include_directories(tutti_objects SYSTEM PRIVATE ${TUTTI_PMIX_INCLUDE_DIR})
else()
	message(WARNING "pmix.h was not found, so jobs under Open MPI's mpirun or srun --mpi=pmix will "
		"need MASTER_ADDR and MASTER_PORT. Install libpmix-dev, or set TUTTI_PMIX_INCLUDE_DIR.")
endif()

add_library(tutti SHARED)
add_library(tutti::tutti ALIAS tutti)
set_target_properties(tutti PROPERTIES
	VERSION ${PROJECT_VERSION}
	SOVERSION ${PROJECT_VERSION_MAJOR}
	INTERPROCEDURAL_OPTIMIZATION ${tutti_lto}
	LINK_DEPENDS ${PROJECT_SOURCE_DIR}/cmake/exports.map)
target_include_directories(tutti PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(tutti PRIVATE tutti_objects)
target_link_options(tutti PRIVATE
	LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map
	LINKER:-Bsymbolic-functions
	LINKER:-z,nodelete # a look-up of a name may outlast the world that has started it
	LINKER:--as-needed)

if(TUTTI_STATIC)
	include(cmake/static.cmake)
endif()
if(TUTTI_MPI)
	add_subdirectory(plugins)
endif()
add_subdirectory(tools)
if(TUTTI_EXAMPLES OR TUTTI_TESTS)
	add_subdirectory(examples)
endif()
if(TUTTI_PYTHON)
	add_subdirectory(bindings)
endif()
if(TUTTI_TESTS)
	add_subdirectory(tests)
endif()
if(TUTTI_BENCH OR TUTTI_TESTS)
	add_subdirectory(bench)
endif()

if(TUTTI_INSTALL)
	include(cmake/install.cmake)
endif()
if(TUTTI_INSTALL AND PROJECT_IS_TOP_LEVEL)
	include(cmake/deb.cmake)
endif()
