# One Criterion executable, tests/tutti_tests, made of every C file below this folder except those
# that are programs of their own. To build only some of them:
#
#   cmake -B DIR -DTUTTI_TESTS=ON -DTUTTI_LTO=OFF -DTUTTI_TEST_FILES='runtime/|net/settings'
#   cmake --build DIR --target tutti_tests

set(TUTTI_TEST_FILES "." CACHE STRING "A regular expression for the test files to build")
set(TUTTI_TEST_SKIP "" CACHE STRING "A regular expression for the test files to leave out")
option(TUTTI_COVERAGE "Count the library's lines as they run; see coverage.sh" OFF)
set(own_programs gpu standalone fuzz install launched)

pkg_check_modules(CRITERION REQUIRED IMPORTED_TARGET criterion)
pkg_check_modules(LOOPS REQUIRED IMPORTED_TARGET libuv libevent glib-2.0)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.c)
list(JOIN own_programs "|" excluded)
list(FILTER sources EXCLUDE REGEX "^(${excluded})/")
list(FILTER sources INCLUDE REGEX "${TUTTI_TEST_FILES}")
if(TUTTI_TEST_SKIP)
	list(FILTER sources EXCLUDE REGEX "${TUTTI_TEST_SKIP}")
endif()

if(TUTTI_COVERAGE)
	target_sources(tutti_objects PRIVATE coverage.c)
	target_compile_options(tutti_objects PRIVATE --coverage -fprofile-update=atomic)
	target_link_libraries(tutti_objects INTERFACE gcov)
	list(REMOVE_ITEM sources simulation.c) # it runs another copy of the library
endif()

# An archive, so that any choice of test files gets the parts that it needs.
set(harness job.c payload.c process.c rank.c stand_ins.c)
list(REMOVE_ITEM sources ${harness} coverage.c)
add_library(tutti_harness STATIC ${harness})
target_include_directories(tutti_harness PRIVATE ../include ..)
target_compile_definitions(tutti_harness PUBLIC TUTTI_BUILD_DIR="${PROJECT_BINARY_DIR}")

# The parts of the command that tests call directly.
set(tools ${PROJECT_SOURCE_DIR}/tools)
file(GLOB parts CONFIGURE_DEPENDS ${tools}/bench/*.c ${tools}/options.c ${tools}/proc.c
	${tools}/run/cores.c)
list(REMOVE_ITEM parts ${tools}/bench/command.c)

add_executable(tutti_tests ${sources} ${parts})
target_compile_definitions(tutti_tests PRIVATE
	TUTTI_COMMAND="$<TARGET_FILE:tutti_command>"
	TUTTI_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(tutti_tests PRIVATE tutti_objects tutti_harness PkgConfig::CRITERION m)
if(sources MATCHES "(^|;)loops/")
	target_link_libraries(tutti_tests PRIVATE PkgConfig::LOOPS)
endif()
if(sources MATCHES "(^|;)examples/")
	target_sources(tutti_tests PRIVATE examples/launch.c tools/run_shell.c)
	target_compile_definitions(tutti_tests PRIVATE TUTTI_EXAMPLES_DIR="${PROJECT_BINARY_DIR}/examples")
	target_link_libraries(tutti_tests PRIVATE z)
	add_dependencies(tutti_tests examples tutti_command)
endif()
if(tutti_lto)
	target_link_options(tutti_tests PRIVATE ${CMAKE_C_COMPILE_OPTIONS_IPO})
endif()
if("net/long_paths.c" IN_LIST sources)
	add_dependencies(tutti_tests delay)
endif()
if(sources MATCHES "(^|;)tools/")
	add_dependencies(tutti_tests tutti_command)
endif()

foreach(folder standalone fuzz launched docs)
	if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt)
		add_subdirectory(${folder})
	endif()
endforeach()
if(tutti_has_toolkit)
	add_subdirectory(gpu)
endif()
