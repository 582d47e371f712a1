# The fault sweeps. tests/coll/faults.c runs them.

add_executable(faults inject.c scenario.c sweep.c)
target_link_libraries(faults PRIVATE tutti_objects tutti_harness)
if(tutti_lto)
	target_link_options(faults PRIVATE ${CMAKE_C_COMPILE_OPTIONS_IPO})
endif()

set(wrapper "^(FAIL\\(|FAIL_IF\\(|DECLARE\\([^,]*, )([a-z_0-9]+),.*")
file(STRINGS inject.c wrappers REGEX "${wrapper}")
list(TRANSFORM wrappers REPLACE "${wrapper}" "LINKER:--wrap=\\2")
target_link_options(faults PRIVATE ${wrappers})
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS inject.c)

target_compile_definitions(tutti_tests PRIVATE TUTTI_FAULTS="$<TARGET_FILE:faults>")
add_dependencies(tutti_tests faults)
