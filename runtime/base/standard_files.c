/* A placeholder, unlike moving each new descriptor, also covers those that NSS, PMIx, MPI and
 * CUDA open. It acts as the closed descriptor did: reads and writes fail with EBADF, and it does
 * not survive exec. It is never closed here, because the program may have replaced it since. */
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
