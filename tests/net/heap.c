/* The memory of tutti_alloc: across fork, under a limit on file sizes, and over a long life. */
#include "net/heap/heap.h"
#include "tests/harness.h"
#include "tests/payload.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

TestSuite(heap, .timeout = 120);

static void sum_in(tutti_group *world, uint32_t *memory, size_t count)
{
	CHECK(memory);
	payload_fill(memory, count, this_rank(), 0);
	CHECK_AWAIT(tutti_allreduce(world, memory, memory, count, TUTTI_U32, TUTTI_SUM, NULL));
	CHECK_PAYLOAD(memory, count, SUM_OF_ALL, 0);
}

static void forks(tutti_group *world)
{
	size_t count = 4 * MIB;
	uint32_t *kept = tutti_alloc(world, count * sizeof(*kept)), *freed = tutti_alloc(world, 4);
	int status;

	CHECK(kept && freed);
	kept[0] = 1, kept[count / 2] = 2, kept[count - 1] = 3, *freed = 4;

	pid_t child = fork();
	if (child == 0) {
		gate_wait(this_rank(), 1);

		bool same = kept[0] == 1 && kept[count / 4] == 0 && kept[count / 2] == 2 &&
			    kept[count - 1] == 3 && *freed == 4;
		kept[count / 2] = kept[count / 8] = 9;
		_exit(!same);
	}
	kept[0] = kept[count / 4] = 5;
	tutti_free(world, freed);
	gate_open(this_rank());
	CHECK(waitpid(child, &status, 0) == child && status == 0);
	CHECK(kept[count / 2] == 2 && kept[count / 8] == 0);
	sum_in(world, kept, count);
}

Test(heap, a_forked_child_has_the_memory_as_it_was_and_to_itself)
{
	RUN(2, forks, .modes = BOTH_TRANSPORTS);
}

static rlim_t file_limit;
static int limited_rank;
static char trace_folder[] = "/tmp/tutti-heap-XXXXXX";

static void limit_files(void)
{
	struct rlimit limit;

	CHECK_EQ(getrlimit(RLIMIT_FSIZE, &limit), 0);
	limit.rlim_cur = file_limit;
	if (limited_rank < 0 || limited_rank == this_rank())
		CHECK_EQ(setrlimit(RLIMIT_FSIZE, &limit), 0);
}

static void works_under_the_limit(tutti_group *world)
{
	tutti_link_counters link = {.size = sizeof(link)};

	sum_in(world, tutti_alloc(world, MIB), MIB / 4);
	sum_in(world, tutti_alloc(world, 8 * MIB), 2 * MIB);
	CHECK_WORKS(world);
	CHECK_OK(tutti_link_counters_read(world, this_rank() == 1 ? 0 : 1, &link));
	CHECK_CONTAINS(link.transport, file_limit < MIB ? "tcp" : "shm");
}

static void write_a_store(tutti_group *world)
{
	char path[] = "/tmp/tutti-limit-XXXXXX", url[64];
	tutti_store *store;

	(void)world;
	CHECK_EQ(close(mkstemp(path)), 0);
	(void)snprintf(url, sizeof(url), "file://%s", path);
	CHECK_OK(tutti_store_open(TUTTI_STORE_CONFIG(.url = url), &store));
	CHECK_STATUS(tutti_store_set(store, "key", "value", 5), TUTTI_SYSTEM);
	CHECK_CONTAINS(tutti_last_error(), "File too large");
	tutti_store_close(store);
	unlink(path);
}

Test(heap, a_file_store_fails_with_a_status_under_that_limit)
{
	limited_rank = 0;
	file_limit = 0;
	RUN(1, write_a_store, .before = limit_files);
}

Test(heap, a_limit_on_file_sizes_stops_neither_init_nor_tutti_alloc)
{
	static const rlim_t limits[] = {0, 64 * KIB, 6 * MIB};

	for (size_t i = 0; i < LENGTH(limits); i++)
		for (limited_rank = -1; limited_rank <= 1; limited_rank += 2) {
			file_limit = limits[i];
			RUN(3, works_under_the_limit, .before = limit_files,
			    .modes = BOTH_PROGRESS);
		}
}

/* The warning that tracing has stopped goes to a file that cannot take it either. */
static void trace_and_log_into_files(void)
{
	FILE *log = tmpfile();

	CHECK(log && dup2(fileno(log), STDERR_FILENO) >= 0 && fclose(log) == 0);
	setenv("TUTTI_TRACE", trace_folder, 1);
	limit_files();
}

Test(heap, nor_do_a_trace_and_a_log_that_cannot_be_written)
{
	char pattern[64];
	glob_t traces;

	cr_assert(mkdtemp(trace_folder));
	limited_rank = -1;
	RUN(2, works_under_the_limit, .before = trace_and_log_into_files);
	snprintf(pattern, sizeof(pattern), "%s/*", trace_folder);
	cr_assert(glob(pattern, 0, NULL, &traces) == 0 && unlink(traces.gl_pathv[0]) == 0);
	cr_assert_eq(rmdir(trace_folder), 0);
	globfree(&traces);
}

Test(heap, the_file_does_not_grow_while_allocations_come_and_go)
{
	enum {
		LIVE = 200,
		LARGEST = 256 * 1024
	};
	struct {
		unsigned char *memory;
		size_t bytes;
	} live[LIVE] = {{0}};
	struct heap heap;
	unsigned seed = 1;

	cr_assert_eq(heap_open(&heap), 0);
	for (int turn = 0; turn < 100 * LIVE; turn++) {
		int i = rand_r(&seed) % LIVE;
		void *memory;

		if (live[i].memory) {
			cr_assert(live[i].memory[0] == i + 1 &&
				  live[i].memory[live[i].bytes - 1] == i + 1);
			cr_assert(heap_locate(&heap, span_of(live[i].memory + live[i].bytes - 1, 1),
					      &(uint64_t){0}));
			cr_assert(heap_free(&heap, live[i].memory));
		}
		live[i].bytes = 1 + (size_t)rand_r(&seed) % LARGEST;
		cr_assert_eq(heap_alloc(&heap, live[i].bytes, &memory), 0);
		live[i].memory = memory;
		cr_assert(live[i].memory[0] == 0 && live[i].memory[live[i].bytes - 1] == 0);
		live[i].memory[0] = live[i].memory[live[i].bytes - 1] = (unsigned char)(i + 1);
	}
	cr_assert_lt(heap.size, (uint64_t)3 * LIVE * LARGEST);
	heap_close(&heap);
}
