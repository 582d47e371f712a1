# The simulator: a copy of the library whose system calls go to a simulated kernel. tutti_sim has
# small tuning constants, and tutti_sim_stock, which is built only on request, has the real ones.

file(GLOB simulator CONFIGURE_DEPENDS *.c)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${simulator})
foreach(file ${simulator})
	file(STRINGS ${file} lines REGEX "^SIMULATED\\(")
	list(TRANSFORM lines REPLACE "^[^,]*, ([A-Za-z0-9_]+).*" "LINKER:--wrap=\\1")
	list(APPEND wraps ${lines})
endforeach()

# The reduction kernels are slow to compile, and have nothing to simulate. system.c replaces
# cpu_place.c.
get_target_property(library tutti_objects SOURCES)
list(FILTER library EXCLUDE REGEX "/kernel_|/cpu_place")
set(kernels "$<FILTER:$<TARGET_OBJECTS:tutti_objects>,INCLUDE,/kernel_>")

# Fortified calls have other names, and refuse to jump between stacks.
function(add_simulator name)
	add_library(${name}_library OBJECT EXCLUDE_FROM_ALL ${library})
	set_target_properties(${name}_library PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
	target_include_directories(${name}_library PUBLIC
		${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR})
	target_compile_definitions(${name}_library PRIVATE
		$<TARGET_PROPERTY:tutti_objects,COMPILE_DEFINITIONS>)
	target_compile_options(${name}_library PUBLIC -U_FORTIFY_SOURCE ${ARGN})
	target_link_libraries(${name}_library PUBLIC
		$<TARGET_PROPERTY:tutti_objects,INTERFACE_LINK_LIBRARIES>)

	add_executable(${name} EXCLUDE_FROM_ALL ${simulator} ${kernels})
	set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
	target_link_libraries(${name} PRIVATE ${name}_library)
	target_link_options(${name} PRIVATE ${wraps})
	if(tutti_lto)
		target_link_options(${name} PRIVATE ${CMAKE_C_COMPILE_OPTIONS_IPO})
	endif()
endfunction()

add_simulator(tutti_sim -include tests/standalone/sim/small.h)
add_simulator(tutti_sim_stock -include tests/standalone/sim/stock.h)
set_target_properties(tutti_sim_stock PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

# tests/simulation.c runs it.
target_compile_definitions(tutti_tests PRIVATE TUTTI_SIM="$<TARGET_FILE:tutti_sim>")
if("simulation.c" IN_LIST sources)
	add_dependencies(tutti_tests tutti_sim)
endif()
