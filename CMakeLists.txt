cmake_minimum_required(VERSION 3.18)
project(tutti VERSION 0.1.0 DESCRIPTION "Asynchronous collective operations" LANGUAGES C)

if(NOT CMAKE_BUILD_TYPE AND CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
	set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla)

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(URING REQUIRED IMPORTED_TARGET liburing>=2.3)
pkg_check_modules(CARES REQUIRED IMPORTED_TARGET libcares)

# The library's objects, which tests of its internals link directly.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS runtime/*.c net/*.c coll/*.c)
add_library(tutti_objects OBJECT ${sources})
set_target_properties(tutti_objects PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
target_include_directories(tutti_objects PUBLIC include .)
target_compile_definitions(tutti_objects PRIVATE TUTTI_VERSION="${PROJECT_VERSION}")
target_link_libraries(tutti_objects PUBLIC PkgConfig::URING PkgConfig::CARES Threads::Threads)

add_library(tutti SHARED)
target_include_directories(tutti PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(tutti PRIVATE tutti_objects)
