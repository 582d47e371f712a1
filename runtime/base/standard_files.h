/* Keeps the library's descriptors off the numbers 0 to 2. A program that has closed one of those
 * would otherwise print into a connection, or replace the connection when it reopens the stream. */
#ifndef RUNTIME_BASE_STANDARD_FILES_H
#define RUNTIME_BASE_STANDARD_FILES_H

/* Puts a placeholder on each of the three numbers that is free. Call it before opening a descriptor
 * that will be kept, and before calling a library that may open one. */
void standard_files_reserve(void);

#endif
