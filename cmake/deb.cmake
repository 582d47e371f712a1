# The Debian packages that cpack makes. Each MPI plug-in is a package of its own, so that only it
# depends on its MPI.

set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PACKAGE_VERSION ${PROJECT_VERSION})
set(CPACK_PACKAGE_CONTACT "The Tutti project" CACHE STRING "The maintainer of the Debian packages")
set(CPACK_PACKAGING_INSTALL_PREFIX ${CMAKE_INSTALL_PREFIX})
set(CPACK_STRIP_FILES ON)
set(CPACK_COMPONENTS_ALL tutti ${tutti_plugins})
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libs)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${PROJECT_BINARY_DIR})
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY >=)

set(CPACK_DEBIAN_TUTTI_PACKAGE_NAME tutti)
set(CPACK_DEBIAN_TUTTI_DESCRIPTION "The library, its headers, and the command.")
list(JOIN tutti_plugins ", " CPACK_DEBIAN_TUTTI_PACKAGE_SUGGESTS)

foreach(plugin ${tutti_plugins})
	string(TOUPPER CPACK_DEBIAN_${plugin} setting)
	set(${setting}_PACKAGE_NAME ${plugin})
	set(${setting}_DESCRIPTION "The plug-in that carries Tutti's messages over one MPI.")
	set(${setting}_PACKAGE_DEPENDS "tutti (= ${PROJECT_VERSION})")
endforeach()

include(CPack)
