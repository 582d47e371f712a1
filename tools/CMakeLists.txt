# The `tutti` command, which lands at the top of the build folder.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_executable(tutti_command ${sources})
set_target_properties(tutti_command PROPERTIES
	OUTPUT_NAME tutti
	RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_include_directories(tutti_command PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(tutti_command PRIVATE TUTTI_VERSION="${PROJECT_VERSION}")
target_link_libraries(tutti_command PRIVATE tutti m)
