# Compiler flags for everything in this tree. They are set on the directory, so a project that
# embeds Tutti does not inherit them. None names a processor: kernels are chosen at run time.

if(PROJECT_IS_TOP_LEVEL)
	set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
	if(NOT CMAKE_BUILD_TYPE)
		set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
	endif()
elseif(NOT CMAKE_BUILD_TYPE)
	add_compile_options(-O2)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS ON)
add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla)

if(TUTTI_WERROR)
	add_compile_options(-Werror)
endif()

if(TUTTI_SANITIZE)
	add_compile_options(
		-fsanitize=${TUTTI_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
	add_link_options(-fsanitize=${TUTTI_SANITIZE})
endif()
if(TUTTI_SANITIZE MATCHES thread AND CMAKE_C_COMPILER_ID STREQUAL GNU)
	# It warns that it does not model fences. Ours order memory between processes.
	add_compile_options(-Wno-tsan)
endif()

set(tutti_lto OFF)
if(TUTTI_LTO AND NOT TUTTI_SANITIZE)
	if(NOT DEFINED TUTTI_LTO_WORKS)
		include(CheckIPOSupported)
		check_ipo_supported(RESULT works)
		set(TUTTI_LTO_WORKS ${works} CACHE INTERNAL "")
	endif()
	set(tutti_lto ${TUTTI_LTO_WORKS})
endif()
