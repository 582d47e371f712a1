# Reads the release from base.h, its one source. project() is not told, since it would also make it
# the version of an embedding project that has none.

set(version_header ${PROJECT_SOURCE_DIR}/include/tutti/base.h)
file(STRINGS ${version_header} version_parts REGEX "^#define TUTTI_VERSION_(MAJOR|MINOR|PATCH) ")
list(TRANSFORM version_parts REPLACE "[^0-9]" "")
list(JOIN version_parts . PROJECT_VERSION)
list(GET version_parts 0 PROJECT_VERSION_MAJOR)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${version_header})
