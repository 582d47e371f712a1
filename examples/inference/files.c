/* Maps files into memory, so that all ranks on a host share one copy. */
#include "files.h"

#include "example.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

struct file file_map(const char *folder, const char *name)
{
	int parent = open(folder, O_RDONLY | O_DIRECTORY);
	int fd = parent < 0 ? -1 : openat(parent, name, O_RDONLY);
	struct stat status;

	if (fd < 0 || fstat(fd, &status))
		die("cannot open %s/%s: %s; fetch.sh downloads a model", folder, name,
		    strerror(errno));
	if (status.st_size == 0)
		die("%s/%s is empty", folder, name);

	struct file file = {mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0),
			    (size_t)status.st_size};
	if (file.bytes == MAP_FAILED)
		die("cannot read %s/%s: %s", folder, name, strerror(errno));
	close(fd);
	close(parent);
	return file;
}

void file_unmap(struct file *file)
{
	munmap((void *)file->bytes, file->size);
}

json_t *file_json(const char *folder, const char *name)
{
	struct file file = file_map(folder, name);
	json_error_t error;
	json_t *json = json_loadb(file.bytes, file.size, 0, &error);

	if (!json_is_object(json))
		die("%s/%s is not a JSON object: %s", folder, name, error.text);
	file_unmap(&file);
	return json;
}
