# libFuzzer targets, which need clang and TUTTI_SANITIZE=address,undefined,fuzzer-no-link.
# `./dev test fuzz` builds and runs them.

# An archive, since only some of the programs wrap what puppets.c stands in for.
add_library(fuzz_support STATIC EXCLUDE_FROM_ALL acts.c puppets.c)
target_link_libraries(fuzz_support PUBLIC tutti_objects)

function(fuzz_program name)
	cmake_parse_arguments(PARSE_ARGV 1 the "" "" "SOURCES;WRAPPED")
	add_executable(fuzz_${name} EXCLUDE_FROM_ALL ${name}.c ${the_SOURCES})
	target_link_libraries(fuzz_${name} PRIVATE fuzz_support tutti_harness fuzz_support)
	list(TRANSFORM the_WRAPPED PREPEND LINKER:--wrap=)
	target_link_options(fuzz_${name} PRIVATE ${the_WRAPPED})
	add_dependencies(fuzzers fuzz_${name})
endfunction()

add_custom_target(fuzzers)
fuzz_program(seeds WRAPPED peer_receive store_buffer_receive exchange_run)
foreach(name frames cells handshake sessions store)
	fuzz_program(${name} SOURCES input.c mutator.c
		WRAPPED pool_take pool_return rendezvous_start rendezvous_free)
	target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
endforeach()
