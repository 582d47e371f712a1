/* The store in a file: a first line, then records that are only ever appended, of which a key's
 * last one counts. Each operation opens the file anew under a lock, which is what makes NFS show
 * the others' writes. Locks end with their process, and a record that a crash has cut short is
 * dropped, so nothing is left to clean up. */
#include "net/store/store_backend.h"
#include "runtime/base/file_limit.h"
#include "runtime/base/span.h"
#include "runtime/base/standard_files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

/* A file outlasts jobs, so its format has a version apart from the protocol's. */
#define TITLE "Tutti store "
#define VERSION "1"
#define FIRST_LINE TITLE VERSION "\n"

enum {
	FIRST_LINE_SIZE = sizeof(FIRST_LINE) - 1,
	FILE_MAX = 64 << 20,
	DATA_LOCK = 0 /* the byte locked for the records; later bytes elect each job's rank 0 */
};

/* The key and the value follow. */
struct file_record {
	uint32_t key_size, value_size;
};

struct locked_file {
	const char *path;
	FILE *file;
	mode_t mode;
	off_t size, end; /* of the file, and of its last whole record */
};

static tutti_status open_file(const char *path, int *fd, struct error *error)
{
	struct stat status;

	standard_files_reserve();
	*fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NONBLOCK | O_NOCTTY, 0600);
	if (*fd < 0)
		return error_system(error, errno, "cannot open %s", path);

	bool is_plain = fstat(*fd, &status) == 0 && S_ISREG(status.st_mode);
	if (is_plain && status.st_uid == geteuid())
		return TUTTI_OK;
	close(*fd);
	*fd = -1;
	if (is_plain)
		return error_set(error, TUTTI_INVALID,
				 "%s belongs to another user; choose another file", path);
	return error_set(error, TUTTI_INVALID, "%s is not a plain file", path);
}

/* The lock belongs to the descriptor, so threads exclude each other too. Returns 0 or an errno. */
static int try_lock(int fd, short type, off_t byte)
{
	struct flock lock = {.l_type = type, .l_start = byte, .l_len = 1};

	return fcntl(fd, F_OFD_SETLK, &lock) == 0 ? 0 : errno == EACCES ? EAGAIN : errno;
}

tutti_status store_file_elect_root(const struct settings *settings, int *fd, struct error *error)
{
	uint8_t hash[AUTH_PROOF_SIZE];
	uint64_t number;

	if (!auth_sign(&(struct auth_key){0}, settings->job, strlen(settings->job), hash))
		return error_system(error, ENOMEM, "cannot lock %s", settings->path);
	if (open_file(settings->path, fd, error) != TUTTI_OK)
		return error->status;
	memcpy(&number, hash, sizeof(number));

	int code = try_lock(*fd, F_WRLCK, DATA_LOCK + 1 + (off_t)(number >> 2));
	if (!code)
		return TUTTI_OK;
	close(*fd);
	*fd = -1;
	return code == EAGAIN ? TUTTI_OK
			      : error_system(error, code, "cannot lock %s", settings->path);
}

static tutti_status open_locked(struct locked_file *f, struct store_call *call, short lock)
{
	struct stat status;
	int fd, code;

	if (open_file(f->path, &fd, &call->error) != TUTTI_OK)
		return call->error.status;
	do
		code = try_lock(fd, lock, DATA_LOCK);
	while (code == EAGAIN && store_pause(call));
	if (!code && fstat(fd, &status) == 0 && (f->file = fdopen(fd, "r"))) {
		f->size = status.st_size;
		f->mode = status.st_mode;
		return TUTTI_OK;
	}
	if (code == EAGAIN)
		error_set(&call->error, TUTTI_TIMEOUT, "another process keeps %s locked", f->path);
	else
		error_system(&call->error, code ? code : errno, "cannot lock %s", f->path);
	close(fd);
	return call->error.status;
}

static tutti_status refuse_file(const struct locked_file *f, struct store_call *call)
{
	if (ferror(f->file))
		return error_system(&call->error, errno, "cannot read %s", f->path);
	return error_set(&call->error, TUTTI_INVALID,
			 "%s is not a store of Tutti's, or is damaged; choose another file",
			 f->path);
}

static bool read_bytes(struct locked_file *f, void *bytes, size_t size)
{
	return fread(bytes, 1, size, f->file) == size;
}

/* A crash may have cut the first line short, too. */
static tutti_status read_first_line(struct locked_file *f, struct store_call *call)
{
	char line[sizeof(TITLE "65535\n")] = "";
	const char *version = line + strlen(TITLE);
	size_t size = fread(line, 1, sizeof(line) - 1, f->file);
	size_t digits = strspn(version, "0123456789");

	if (memcmp(line, FIRST_LINE, MIN(size, FIRST_LINE_SIZE)) == 0) {
		f->end = size < FIRST_LINE_SIZE ? 0 : FIRST_LINE_SIZE;
		return fseeko(f->file, FIRST_LINE_SIZE, SEEK_SET) ? refuse_file(f, call) : TUTTI_OK;
	}
	if (memcmp(line, TITLE, strlen(TITLE)) != 0 || !digits || version[digits] != '\n')
		return refuse_file(f, call);
	return error_set(&call->error, TUTTI_UNSUPPORTED,
			 "%s is a store of version %.*s, and this Tutti reads version " VERSION
			 "; choose another file",
			 f->path, (int)digits, version);
}

/* A file that was made by hand has the mode that the umask gave it. Some file systems ignore a
 * change of mode without an error. */
static tutti_status make_private(const struct locked_file *f, struct store_call *call)
{
	int fd = fileno(f->file);
	struct stat status;

	if (!(f->mode & (S_IRWXG | S_IRWXO)))
		return TUTTI_OK;
	if (f->size && f->mode & (S_IWGRP | S_IWOTH))
		return error_set(
			&call->error, TUTTI_INVALID,
			"other users may have written to %s; remove it, or run chmod 600 on it",
			f->path);
	if (fchmod(fd, 0600) || fstat(fd, &status) || status.st_mode & (S_IRWXG | S_IRWXO))
		return error_set(
			&call->error, TUTTI_INVALID,
			"%s is open to other users, and cannot be made private; choose a file "
			"on another file system",
			f->path);
	return TUTTI_OK;
}

static tutti_status find_value(struct locked_file *f, struct store_call *call)
{
	char key[TUTTI_STORE_KEY_MAX];
	size_t key_size = strlen(call->key);
	struct file_record record;

	call->size = 0;
	if (f->size > FILE_MAX)
		return refuse_file(f, call);
	if (read_first_line(f, call) != TUTTI_OK || make_private(f, call) != TUTTI_OK)
		return call->error.status;
	while (read_bytes(f, &record, sizeof(record))) {
		off_t next = f->end + (off_t)sizeof(record) + record.key_size + record.value_size;

		if (record.key_size > sizeof(key) || record.value_size > sizeof(call->value))
			return refuse_file(f, call);
		if (next > f->size)
			break;
		if (!read_bytes(f, key, record.key_size))
			return refuse_file(f, call);

		bool found = record.key_size == key_size && memcmp(key, call->key, key_size) == 0;
		if (found ? !read_bytes(f, call->value, record.value_size)
			  : fseeko(f->file, next, SEEK_SET) != 0)
			return refuse_file(f, call);
		call->size = found ? record.value_size : call->size;
		f->end = next;
	}
	return ferror(f->file) ? refuse_file(f, call) : TUTTI_OK;
}

static tutti_status append(struct locked_file *f, struct store_call *call, struct store_bytes value)
{
	struct file_record record = {(uint32_t)strlen(call->key), (uint32_t)value.size};
	struct iovec parts[] = {{FIRST_LINE, f->end ? 0 : FIRST_LINE_SIZE},
				{&record, sizeof(record)},
				{call->key, record.key_size},
				{(void *)value.data, value.size}};
	ssize_t size = (ssize_t)(parts[0].iov_len + sizeof(record) + record.key_size + value.size);
	int fd = fileno(f->file);

	if (f->end + size > FILE_MAX)
		return error_set(&call->error, TUTTI_NO_MEMORY,
				 "%s has reached its limit of 64 MiB; remove it between jobs",
				 f->path);
	if (!file_may_grow_to((uint64_t)(f->end + size)))
		return error_system(&call->error, EFBIG, "cannot write to %s", f->path);
	errno = ENOSPC; /* for a short write */
	if ((f->size > f->end && ftruncate(fd, f->end)) || pwritev(fd, parts, 4, f->end) != size)
		return error_system(&call->error, errno, "cannot write to %s", f->path);
	return TUTTI_OK;
}

static tutti_status file_execute(tutti_store *store, struct store_call *call,
				 struct store_request request)
{
	struct locked_file f = {.path = store->settings.path};
	bool swaps = request.verb == STORE_SWAP;
	char expected[TUTTI_STORE_VALUE_MAX]; /* the request's may be the call's own value */

	if (swaps)
		memcpy(expected, request.expected.data, request.expected.size);
	if (open_locked(&f, call, swaps ? F_WRLCK : F_RDLCK) != TUTTI_OK)
		return call->error.status;

	tutti_status status = find_value(&f, call);
	if (status == TUTTI_OK && swaps)
		status = call->size == request.expected.size &&
					 memcmp(call->value, expected, call->size) == 0
				 ? append(&f, call, request.value)
				 : TUTTI_MISMATCH;
	/* A child that was forked meanwhile would keep the lock past the close. */
	try_lock(fileno(f.file), F_UNLCK, DATA_LOCK);
	(void)fclose(f.file);
	return status;
}

const struct store_class store_file = {sizeof(tutti_store), .execute = file_execute};
