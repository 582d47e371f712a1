# Each C file here is a whole program.
file(GLOB sources CONFIGURE_DEPENDS *.c)
foreach(source ${sources})
	cmake_path(GET source STEM name)
	add_executable(example_${name} ${source})
	set_target_properties(example_${name} PROPERTIES OUTPUT_NAME ${name})
	target_link_libraries(example_${name} PRIVATE tutti::tutti m)
endforeach()
