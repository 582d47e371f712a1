/* A program of another release: prefix.sh compiles it against headers in which tutti_options and
 * tutti_config have lost most of their fields (OLDER), or gained one called `later` (NEWER). */
#include <tutti/tutti.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define EXPECT(condition) expect(condition, #condition)
#define FENCED(pointer) fenced(pointer, sizeof(*(pointer)))

#ifdef OLDER
_Static_assert(sizeof(tutti_options) == 16 && sizeof(tutti_config) == 16, "the headers were cut");
#endif

static void expect(bool holds, const char *what)
{
	if (holds)
		return;
	fprintf(stderr, "%s is false; the last error is \"%s\"\n", what, tutti_last_error());
	exit(1);
}

/* A copy that ends where a page does, so that to read past it is a fault. */
static const void *fenced(const void *bytes, size_t size)
{
	size_t page = (size_t)sysconf(_SC_PAGESIZE);
	char *pages =
		mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	EXPECT(pages != MAP_FAILED && mprotect(pages + page, page, PROT_NONE) == 0);
	return memcpy(pages + page - size, bytes, size);
}

static void check_new_fields_are_refused(tutti_group *world)
{
#ifdef NEWER
	tutti_group *another;

	EXPECT(tutti_init(TUTTI_CONFIG(.later = 1), &another) == TUTTI_INVALID);
	EXPECT(strstr(tutti_last_error(), "does not have"));
	EXPECT(tutti_await(tutti_send(world, NULL, 0, TUTTI_U8, 0, 0, TUTTI_OPTIONS(.later = 1))) ==
	       TUTTI_INVALID);
	EXPECT(strstr(tutti_last_error(), "does not have"));
#else
	(void)world;
#endif
}

int main(void)
{
	const tutti_options *patient = FENCED(TUTTI_OPTIONS(.timeout_ms = 60000));
	const tutti_options *hasty = FENCED(TUTTI_OPTIONS(.timeout_ms = 1));
	tutti_group *world;

	EXPECT(tutti_init(FENCED(TUTTI_CONFIG(.rank = 0)), &world) == TUTTI_OK);
	check_new_fields_are_refused(world);

	int32_t sum;
	/* Nobody sends, so it ends only if the library has read the field. */
	EXPECT(tutti_await(tutti_recv(world, &sum, 1, TUTTI_I32, tutti_rank(world), 7, hasty)) ==
	       TUTTI_TIMEOUT);
	sum = 10 + tutti_rank(world);
	EXPECT(tutti_await(tutti_allreduce(world, &sum, &sum, 1, TUTTI_I32, TUTTI_SUM, patient)) ==
	       TUTTI_OK);
	printf("rank %d of %d, version %s: %d\n", tutti_rank(world), tutti_size(world),
	       tutti_version(), (int)sum);
	return tutti_finalize(world);
}
