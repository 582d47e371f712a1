/* Fills free standard descriptors with placeholders. Unlike moving each new descriptor, this also
 * covers those that NSS, PMIx, MPI and CUDA open. A placeholder acts like a closed descriptor: I/O
 * fails with EBADF, and exec closes it. It is never closed, as the program may replace it. */
#include "runtime/base/standard_files.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

void standard_files_reserve(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
		if (fcntl(fd, F_GETFD) >= 0 || errno != EBADF)
			continue;

		int placeholder = open("/", O_PATH | O_CLOEXEC);
		if (placeholder > STDERR_FILENO) /* another thread has taken the number meanwhile */
			close(placeholder);
	}
}
