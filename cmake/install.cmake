# What `cmake --install` copies. Installed files find each other by relative paths, so the prefix
# may be chosen at install time, and moved afterwards. Each component is one Debian package.

include(CMakePackageConfigHelpers)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME tutti)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/tutti)

foreach(library tutti tutti_static)
	if(TARGET ${library})
		install(TARGETS ${library} EXPORT ${library} INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
		install(EXPORT ${library} NAMESPACE tutti:: FILE ${library}-targets.cmake
			DESTINATION ${package_dir})
	endif()
endforeach()
install(DIRECTORY include/tutti TYPE INCLUDE)
install(TARGETS tutti_command)
install(FILES tools/tutti.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES LICENSE TYPE DOC)

set(tutti_plugins "")
foreach(plugin tutti-openmpi tutti-mpich)
	if(TARGET ${plugin})
		install(TARGETS ${plugin} DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT ${plugin})
		list(APPEND tutti_plugins ${plugin})
	endif()
endforeach()

# The loader searches /usr by itself. Elsewhere, the command gets a run path. tutti.pc has none,
# because glibc crashes at the start of a -static-pie program that has one.
if(NOT CMAKE_INSTALL_PREFIX STREQUAL /usr)
	file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
	set_target_properties(tutti_command PROPERTIES INSTALL_RPATH "$ORIGIN/${bin_to_lib}")
endif()

list(JOIN tutti_modules " " config_modules)
configure_file(cmake/tutti-config.cmake.in package/tutti-config.cmake @ONLY)
write_basic_package_version_file(package/tutti-config-version.cmake COMPATIBILITY SameMajorVersion)
install(DIRECTORY ${PROJECT_BINARY_DIR}/package/ DESTINATION ${package_dir})

# Requires.private would make every user install the headers of liburing and the rest.
list(JOIN TUTTI_MODULES_STATIC_LDFLAGS " " pc_private)
set(pc_to_prefix ${CMAKE_INSTALL_PREFIX})
cmake_path(RELATIVE_PATH pc_to_prefix BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
cmake_path(APPEND pc_libdir "\${prefix}" ${CMAKE_INSTALL_LIBDIR})
cmake_path(APPEND pc_includedir "\${prefix}" ${CMAKE_INSTALL_INCLUDEDIR})
configure_file(cmake/tutti.pc.in tutti.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/tutti.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
