# A user's project, which builds program.c as C, as C++ and statically against the installed package.
cmake_minimum_required(VERSION 3.21)
project(user LANGUAGES C CXX)

find_package(tutti 1.0 REQUIRED COMPONENTS static)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_NO_SYSTEM_FROM_IMPORTED ON) # or warnings in the headers would be hidden
add_compile_options(-pedantic -Wall -Wextra -Werror)

configure_file(../program.c program.cpp COPYONLY)
add_executable(program_c ../program.c)
add_executable(program_cxx ${PROJECT_BINARY_DIR}/program.cpp)
add_executable(program_static ../program.c)
target_link_libraries(program_c tutti::tutti)
target_link_libraries(program_cxx tutti::tutti)
target_link_libraries(program_static tutti::static)
