# The examples. One that needs a library which is missing is left out, except with the tests.

if(TUTTI_TESTS)
	set(needed REQUIRED)
endif()
pkg_check_modules(ZLIB ${needed} IMPORTED_TARGET zlib)
pkg_check_modules(LIBUV ${needed} IMPORTED_TARGET libuv)
pkg_check_modules(LIBEVENT ${needed} IMPORTED_TARGET libevent)
pkg_check_modules(INFERENCE ${needed} IMPORTED_TARGET
	libuv libmicrohttpd jansson>=2.14 libpcre2-8 zlib)

add_custom_target(examples)

# example(NAME SOURCES... [LINK LIBRARIES...]) makes the target example_NAME and the program NAME.
function(example name)
	cmake_parse_arguments(PARSE_ARGV 1 arg "" "" LINK)
	add_executable(example_${name} ${arg_UNPARSED_ARGUMENTS})
	set_target_properties(example_${name} PROPERTIES OUTPUT_NAME ${name})
	target_link_libraries(example_${name} PRIVATE tutti::tutti ${arg_LINK} m)
	add_dependencies(examples example_${name})
endfunction()

add_library(examples_common STATIC common/example.c)
target_include_directories(examples_common PUBLIC common)
target_link_libraries(examples_common PUBLIC tutti::tutti)
target_compile_options(examples_common PUBLIC -O3) # gcc vectorises their loops only at this level

example(demo demo.c)
example(first first/first.c)
example(chain first/chain.c)
example(primes primes/primes.c LINK examples_common)

if(ZLIB_FOUND)
	target_sources(examples_common PRIVATE common/fashion.c common/network.c)
	target_link_libraries(examples_common PUBLIC PkgConfig::ZLIB)
	example(train train/train.c LINK examples_common)
endif()
if(ZLIB_FOUND AND LIBUV_FOUND)
	file(GLOB sources parameter_server/*.c)
	example(parameter_server ${sources} LINK examples_common PkgConfig::LIBUV)
endif()
if(ZLIB_FOUND AND LIBEVENT_FOUND)
	file(GLOB sources search/*.c)
	example(search ${sources} LINK examples_common PkgConfig::LIBEVENT)
endif()
if(INFERENCE_FOUND)
	file(GLOB sources inference/*.c)
	example(inference ${sources} LINK examples_common PkgConfig::INFERENCE)
endif()

# nvcc is called directly, since enabling CUDA in CMake adds seconds to every configure.
if(TUTTI_NVCC AND NOT TUTTI_SANITIZE)
	add_custom_command(OUTPUT overlap
		DEPENDS cuda/overlap.cu tutti
		COMMAND ${TUTTI_NVCC} ${CMAKE_CURRENT_SOURCE_DIR}/cuda/overlap.cu -o overlap -O2
			-Xcompiler=-Wall "$<$<BOOL:${TUTTI_WERROR}>:-Werror=all-warnings>"
			-I${PROJECT_SOURCE_DIR}/include -L$<TARGET_FILE_DIR:tutti> -ltutti
			-Xlinker=--enable-new-dtags,-rpath,$<TARGET_FILE_DIR:tutti>
		COMMAND_EXPAND_LISTS VERBATIM)
	add_custom_target(example_overlap ALL DEPENDS overlap)
	add_dependencies(examples example_overlap)
endif()
