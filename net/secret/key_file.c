/* Finds, makes and reads the key file. */
#include "net/secret/key_file.h"

#include "runtime/base/file_limit.h"
#include "runtime/base/standard_files.h"
#include "runtime/config/parse.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FOLDER "/.tutti"
#define FILE_NAME FOLDER "/key"
#define DRAFT_SUFFIX ".XXXXXX"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum {
	KEY_RANDOM_BYTES = 32,
	KEY_TEXT_MIN = 16,
	KEY_TEXT_MAX = 1024,
	HOME_SIZE = PATH_MAX - sizeof(FILE_NAME DRAFT_SUFFIX)
};

/* Under sudo, HOME may be another user's, who could not use a file that root has made there. */
static bool is_usable_home(const char *home)
{
	struct stat status;

	return home && home[0] == '/' &&
	       (geteuid() != 0 || stat(home, &status) != 0 || status.st_uid == 0);
}

static bool find_home(char home[HOME_SIZE])
{
	const char *found = getenv("HOME");
	struct passwd entry, *user = NULL;
	char strings[4096];

	if (!is_usable_home(found)) {
		getpwuid_r(geteuid(), &entry, strings, sizeof(strings), &user);
		found = user ? user->pw_dir : NULL;
	}
	return found && snprintf(home, HOME_SIZE, "%s", found) < HOME_SIZE;
}

/* Returns 0 or an errno. */
static int write_key(int fd)
{
	uint8_t bytes[KEY_RANDOM_BYTES];
	char text[2 * KEY_RANDOM_BYTES + 1];
	int code = file_may_grow_to(sizeof(text)) ? auth_random(bytes, sizeof(bytes)) : EFBIG;

	if (code)
		return code;
	for (size_t i = 0; i < sizeof(bytes); i++)
		(void)snprintf(text + 2 * i, 3, "%02x", bytes[i]);
	text[sizeof(text) - 1] = '\n';
	errno = ENOSPC; /* for a short write */
	return write(fd, text, sizeof(text)) == sizeof(text) && fsync(fd) == 0 ? 0 : errno;
}

/* Many ranks may do this at once. The file gets its name only when it is whole, and link, unlike
 * rename, never replaces the file of a rank that was quicker. Returns 0 or an errno. */
static int make_file(const char home[HOME_SIZE], const char *path)
{
	char draft[PATH_MAX];

	(void)snprintf(draft, sizeof(draft), "%.*s" FOLDER, HOME_SIZE - 1, home);
	if (mkdir(draft, 0700) && errno != EEXIST)
		return errno;
	(void)snprintf(draft, sizeof(draft), "%.*s" FILE_NAME DRAFT_SUFFIX, HOME_SIZE - 1, home);

	int fd = mkostemp(draft, O_CLOEXEC);
	if (fd < 0)
		return errno;

	int code = write_key(fd);
	close(fd);
	if (!code && link(draft, path) && errno != EEXIST)
		code = errno;
	unlink(draft);
	return code;
}

static tutti_status read_key(int fd, const char *path, struct auth_key *key, struct error *error)
{
	char bytes[KEY_TEXT_MAX + 2] = "";
	const char *text = bytes;
	struct stat status;
	ssize_t got = fstat(fd, &status) ? -1 : read(fd, bytes, sizeof(bytes) - 1);

	if (got < 0)
		return error_system(error, errno, "cannot read the key file %.200s", path);
	if (status.st_uid != geteuid())
		return error_set(error, TUTTI_INVALID,
				 "the key file %.200s belongs to another user", path);
	if (status.st_mode & (S_IRWXG | S_IRWXO))
		return error_set(
			error, TUTTI_INVALID,
			"the key file %.200s is open to other users (chmod 600 mends that)", path);

	/* An editor may have added a byte order mark or white space to a copy of the file. */
	if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
		text += strlen(BYTE_ORDER_MARK);

	size_t size = trim_spaces(&text, (size_t)(bytes + got - text));
	if (got > KEY_TEXT_MAX || size < KEY_TEXT_MIN || strcspn(text, "\r\n") < size)
		return error_set(
			error, TUTTI_INVALID,
			"the key file %.200s is not one line of %d to %d bytes, in ASCII or "
			"UTF-8",
			path, KEY_TEXT_MIN, KEY_TEXT_MAX);
	auth_key_init(key, text, size);
	return TUTTI_OK;
}

tutti_status key_file_read(struct auth_key *key, struct error *error)
{
	const int flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY;
	char home[HOME_SIZE], path[PATH_MAX];

	standard_files_reserve();
	if (!find_home(home))
		return error_set(error, TUTTI_INVALID, "there is no home directory for a key file");
	(void)snprintf(path, sizeof(path), "%s" FILE_NAME, home);

	int fd = open(path, flags);
	if (fd < 0 && errno == ENOENT) {
		int code = make_file(home, path);

		if (code)
			return error_system(error, code, "cannot make the key file %.200s", path);
		fd = open(path, flags);
	}
	if (fd < 0)
		return error_system(error, errno, "cannot read the key file %.200s", path);

	tutti_status status = read_key(fd, path, key, error);
	close(fd);
	return status;
}
