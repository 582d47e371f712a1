# Test programs of their own.

add_subdirectory(sim)
