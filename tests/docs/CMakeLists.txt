# Takes the code out of the manual whenever a page changes, and builds it. See blocks.py.

if(NOT sources MATCHES "(^|;)docs/")
	return()
endif()

find_program(TUTTI_PYTHON3 python3 REQUIRED)
file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/*.md ${PROJECT_SOURCE_DIR}/docs/*.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pages} blocks.py manual.py)
execute_process(COMMAND ${TUTTI_PYTHON3} -B ${CMAKE_CURRENT_SOURCE_DIR}/blocks.py
	${CMAKE_CURRENT_BINARY_DIR} COMMAND_ERROR_IS_FATAL ANY)
set(blocks ${CMAKE_CURRENT_BINARY_DIR}/blocks)

# program(SOURCE LIBRARY) makes a program that is called like its source, without the suffix.
function(program source library)
	cmake_path(GET source STEM name)
	add_executable(docs_${name} ${source})
	set_target_properties(docs_${name} PROPERTIES OUTPUT_NAME ${name})
	target_compile_options(docs_${name} PRIVATE -Wno-unused-parameter)
	target_include_directories(docs_${name} PRIVATE ${blocks})
	target_link_libraries(docs_${name} PRIVATE tutti::tutti ${library})
	add_dependencies(tutti_tests docs_${name})
endfunction()

file(GLOB programs ${blocks}/*.c)
foreach(source ${programs})
	program(${source} PkgConfig::LOOPS)
endforeach()
pkg_check_modules(docs_mpich QUIET IMPORTED_TARGET mpich)
if(docs_mpich_FOUND)
	program(../launched/documented.c PkgConfig::docs_mpich)
endif()

target_sources(tutti_tests PRIVATE ../tools/run_shell.c)
target_include_directories(tutti_tests PRIVATE ${blocks})
target_compile_definitions(tutti_tests PRIVATE TUTTI_DOCS_DIR="${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(tutti_tests PRIVATE PkgConfig::LOOPS)
add_dependencies(tutti_tests tutti_command)
