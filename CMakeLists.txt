# The library. The command, the tests and the rest have lists of their own.
cmake_minimum_required(VERSION 3.21)
project(tutti DESCRIPTION "Asynchronous collective operations" LANGUAGES C)

option(TUTTI_TESTS "Build the tests, which need Criterion" OFF)
option(TUTTI_EXAMPLES "Build the examples" OFF)
option(TUTTI_MPI "Build a plug-in for each MPI that is found" ON)
option(TUTTI_PYTHON "Build the Python package's native part; pip sets this" OFF)
option(TUTTI_WERROR "Treat warnings as errors" OFF)
option(TUTTI_LTO "Optimise the library at link time, where the compiler can" ON)
set(TUTTI_SANITIZE "" CACHE STRING "Sanitizers, as -fsanitize takes them: address,undefined")

include(GNUInstallDirs)
include(cmake/version.cmake)
include(cmake/flags.cmake)
include(cmake/cuda.cmake)

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(URING REQUIRED IMPORTED_TARGET liburing>=2.3)
pkg_check_modules(CARES REQUIRED IMPORTED_TARGET libcares)
pkg_check_modules(CRYPTO REQUIRED IMPORTED_TARGET libcrypto)

# The library's objects, which tests of its internals link directly.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS runtime/*.c net/*.c coll/*.c gpu/*.c)
add_library(tutti_objects OBJECT ${sources})
set_target_properties(tutti_objects PROPERTIES
	POSITION_INDEPENDENT_CODE ON
	C_VISIBILITY_PRESET hidden
	INTERPROCEDURAL_OPTIMIZATION ${tutti_lto})
target_include_directories(tutti_objects PUBLIC include .)
target_compile_definitions(tutti_objects PRIVATE TUTTI_VERSION="${PROJECT_VERSION}")
target_compile_options(tutti_objects PRIVATE -fno-semantic-interposition -fno-plt ${tutti_cuda_flags})
target_link_libraries(tutti_objects
	PUBLIC PkgConfig::URING PkgConfig::CARES PkgConfig::CRYPTO Threads::Threads m ${CMAKE_DL_LIBS})

add_library(tutti SHARED)
add_library(tutti::tutti ALIAS tutti)
set_target_properties(tutti PROPERTIES
	VERSION ${PROJECT_VERSION}
	SOVERSION ${PROJECT_VERSION_MAJOR}
	INTERPROCEDURAL_OPTIMIZATION ${tutti_lto}
	LINK_DEPENDS ${PROJECT_SOURCE_DIR}/cmake/exports.map)
target_include_directories(tutti PUBLIC
	$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
	$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(tutti PRIVATE tutti_objects)
target_link_options(tutti PRIVATE
	LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map
	LINKER:-Bsymbolic-functions
	LINKER:--as-needed)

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
if(PROJECT_IS_TOP_LEVEL AND EXISTS ${PROJECT_SOURCE_DIR}/bench/CMakeLists.txt)
	add_subdirectory(bench)
endif()

include(cmake/install.cmake)
