/* Extents are whole pages, because network file systems lose data if two hosts write to one page.
 * No event crosses a page boundary, because a kill can cut a write short there. */
#include "diag/trace_file.h"

#include "runtime/base/file_limit.h"
#include "runtime/base/span.h"
#include "runtime/base/standard_files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#define TRACE_FILE_BYTES (1024 * MIB)       /* about as much as a browser opens */
#define TRACE_LOCK_TIME (250 * MILLISECOND) /* a rank that holds it longer is taken as stopped */
#define TRACE_OPEN_LOCK_TIME (30 * SECOND)  /* at init, all ranks want the lock */

/* The opening includes one event, so that every later event can begin with a comma. */
static const char opening[] = "{\"traceEvents\":[\n"
			      "{\"ph\":\"M\",\"name\":\"process_sort_index\",\"pid\":0,\"tid\":0,"
			      "\"args\":{\"sort_index\":0}}\n";
static const char closing[] = "\n]}\n";

int trace_directory_make(const char *path)
{
	char part[PATH_MAX];
	struct stat status;

	for (int end = 1; path[end - 1]; end++) {
		if (path[end] && path[end] != '/')
			continue;
		(void)snprintf(part, sizeof(part), "%.*s", end, path);
		if (stat(part, &status) < 0 && mkdir(part, 0777) < 0 && errno != EEXIST)
			return errno;
	}
	if (stat(path, &status) < 0)
		return errno;
	if (!S_ISDIR(status.st_mode))
		return ENOTDIR;
	return faccessat(AT_FDCWD, path, W_OK | X_OK, AT_EACCESS) < 0 ? errno : 0;
}

static int lock(struct trace_file *file)
{
	while (flock(file->fd, LOCK_EX | LOCK_NB) < 0) {
		if (errno != EWOULDBLOCK && errno != EINTR)
			return errno;
		if ((file->lock_time -= MILLISECOND) <= 0)
			return EWOULDBLOCK;
		nanosleep(&(struct timespec){.tv_nsec = MILLISECOND}, NULL);
	}
	file->lock_time = TRACE_LOCK_TIME;
	return 0;
}

/* Writes blank pages and the closing from `start` on, or leaves the file as it was. */
static int extend(int fd, off_t start, size_t pages)
{
	char blank[TRACE_PAGE];
	struct iovec parts[TRACE_EXTENT_PAGES + 2] = {
		{(void *)opening, start ? 0 : sizeof(opening) - 1}};
	size_t bytes = pages * TRACE_PAGE + sizeof(closing) - 1;

	if (start + (off_t)bytes > TRACE_FILE_BYTES || !file_may_grow_to((size_t)start + bytes))
		return EFBIG;
	memset(blank, ' ', sizeof(blank));
	for (size_t i = 1; i <= pages; i++)
		parts[i] = (struct iovec){blank, TRACE_PAGE - (i == 1 ? parts[0].iov_len : 0)};
	parts[pages + 1] = (struct iovec){(void *)closing, sizeof(closing) - 1};

	ssize_t written = pwritev(fd, parts, (int)pages + 2, start);
	if (written == (ssize_t)bytes)
		return 0;

	int code = written < 0 ? errno : ENOSPC;
	if (ftruncate(fd, start) < 0 ||
	    (start && pwrite(fd, closing, sizeof(closing) - 1, start) < 0))
		return errno;
	return code;
}

static int take_extent(struct trace_file *file, size_t pages)
{
	struct stat status;
	int code = lock(file);

	if (code)
		return code;
	if (fstat(file->fd, &status) < 0) {
		code = errno;
	} else {
		off_t start = status.st_size - status.st_size % TRACE_PAGE;

		code = start || pages ? extend(file->fd, start, pages) : 0;
		if (!code) {
			file->next = start ? start : (off_t)sizeof(opening) - 1;
			file->end = start + (off_t)pages * TRACE_PAGE;
		}
	}
	flock(file->fd, LOCK_UN);
	return code;
}

int trace_file_open(struct trace_file *file, const char *path)
{
	standard_files_reserve();
	file->fd = open(path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	file->pages = 1;
	file->lock_time = TRACE_OPEN_LOCK_TIME;
	return file->error = file->fd < 0 ? errno : take_extent(file, 1);
}

static void write_at(struct trace_file *file, off_t offset, const char *data, size_t bytes)
{
	ssize_t written = bytes ? pwrite(file->fd, data, bytes, offset) : 0;

	if (written != (ssize_t)bytes && !file->error)
		file->error = written < 0 ? errno : ENOSPC;
}

void trace_file_flush(struct trace_file *file)
{
	write_at(file, file->next - (off_t)file->buffered, file->buffer, file->buffered);
	file->buffered = 0;
}

off_t trace_file_append(struct trace_file *file, const char *event, size_t bytes)
{
	size_t page_left = TRACE_PAGE - (size_t)file->next % TRACE_PAGE;

	if (file->error || bytes >= TRACE_PAGE)
		return 0;
	if (file->next < file->end && bytes > page_left) {
		memset(file->buffer + file->buffered, ' ', page_left);
		file->buffered += page_left;
		file->next += (off_t)page_left;
	}
	if (file->next == file->end) {
		trace_file_flush(file);

		int code = file->error ? file->error : take_extent(file, file->pages);
		file->error = code == EWOULDBLOCK ? 0 : code;
		if (code)
			return 0;
		file->pages = MIN(file->pages * 2, TRACE_EXTENT_PAGES);
	}
	memcpy(file->buffer + file->buffered, event, bytes);
	file->buffered += bytes;
	file->next += (off_t)bytes;
	return file->next - (off_t)bytes;
}

void trace_file_replace(struct trace_file *file, off_t offset, const char *event, size_t bytes)
{
	off_t buffer_start = file->next - (off_t)file->buffered;

	if (offset < buffer_start)
		write_at(file, offset, event, bytes);
	else
		memcpy(file->buffer + (offset - buffer_start), event, bytes);
}

void trace_file_close(struct trace_file *file)
{
	if (file->fd < 0)
		return;
	take_extent(file, 0); /* restores the closing brackets, if a killed rank has lost them */
	close(file->fd);
}
