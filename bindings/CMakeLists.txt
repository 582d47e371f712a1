# The native part of the Python package, which pip builds through pyproject.toml. The package
# carries its own library and command, and the headers that the PyTorch backend is compiled with.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)

file(GLOB sources CONFIGURE_DEPENDS native/*.c)
add_library(tutti_python MODULE ${sources})
set_target_properties(tutti_python PROPERTIES
	PREFIX ""
	OUTPUT_NAME _native.abi3
	C_VISIBILITY_PRESET hidden
	INSTALL_RPATH $ORIGIN/lib)
target_include_directories(tutti_python PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(tutti_python PRIVATE tutti::tutti Python::Module m)

# A wheel holds no links, so the library has only the name that it is loaded by.
set_target_properties(tutti PROPERTIES VERSION ${PROJECT_VERSION_MAJOR})
install(TARGETS tutti LIBRARY DESTINATION tutti/lib COMPONENT python NAMELINK_SKIP)
install(TARGETS tutti_python DESTINATION tutti COMPONENT python)
install(TARGETS tutti_command DESTINATION tutti/bin COMPONENT python)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/tutti DESTINATION tutti/include COMPONENT python)
foreach(plugin tutti-openmpi tutti-mpich)
	if(TARGET ${plugin})
		install(TARGETS ${plugin} DESTINATION tutti/lib COMPONENT python)
	endif()
endforeach()
