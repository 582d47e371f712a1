# libtutti.a. An archive of the library's objects would offer every internal name to the program
# that links it, and would hold one compiler's bytecode. So the objects are joined into one of
# machine code, in which all but the API is then made local.

# CMake has no kind of target for a partial link, but one for a program has the right toolchain.
add_executable(tutti_joined $<TARGET_OBJECTS:tutti_objects>)
set_target_properties(tutti_joined PROPERTIES
	SUFFIX .o
	ENABLE_EXPORTS OFF
	INTERPROCEDURAL_OPTIMIZATION ${tutti_lto}
	LINK_LIBRARIES ""
	LINK_OPTIONS "-r;-nostdlib;LINKER:--no-gc-sections")
if(tutti_lto AND CMAKE_C_COMPILER_ID STREQUAL GNU)
	target_link_options(tutti_joined PRIVATE -flinker-output=nolto-rel)
endif()

add_custom_command(OUTPUT tutti.o
	DEPENDS tutti_joined
	COMMAND ${CMAKE_OBJCOPY} --localize-hidden $<TARGET_FILE:tutti_joined> tutti.o
	VERBATIM)

add_library(tutti_static STATIC tutti.o)
add_library(tutti::static ALIAS tutti_static)
set_target_properties(tutti_static PROPERTIES OUTPUT_NAME tutti EXPORT_NAME static LINKER_LANGUAGE C)
target_include_directories(tutti_static PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(tutti_static PRIVATE ${tutti_libraries})
