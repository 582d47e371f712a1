# Read by find_package(tutti). Defines the target tutti::tutti.
include("${CMAKE_CURRENT_LIST_DIR}/tutti-targets.cmake")
