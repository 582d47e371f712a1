# A user's project, which fetches Tutti from URL if that is set, and otherwise goes without.
cmake_minimum_required(VERSION 3.21)
project(user LANGUAGES C)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
find_package(Threads)
find_package(PkgConfig)

include(FetchContent)
if(URL)
	FetchContent_Declare(tutti GIT_REPOSITORY ${URL} GIT_TAG main)
	FetchContent_MakeAvailable(tutti)
endif()

add_executable(program ../program.c)
target_link_libraries(program $<TARGET_NAME_IF_EXISTS:tutti::tutti>)
if(TARGET tutti::static)
	add_executable(program_static ../program.c)
	target_link_libraries(program_static tutti::static)
endif()
