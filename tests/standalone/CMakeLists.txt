# Test programs of their own.

add_subdirectory(sim)
add_subdirectory(faults)

# For ThreadSanitizer, under which Criterion does not run.
add_executable(threads EXCLUDE_FROM_ALL threads.c)
target_link_libraries(threads PRIVATE tutti_objects tutti_harness)
target_link_options(threads PRIVATE
	LINKER:--wrap=io_uring_queue_init,--wrap=io_uring_queue_exit,--wrap=mremap)
