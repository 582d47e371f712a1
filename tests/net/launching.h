/* For tests that give a program of tests/launched to a real launcher. */
#ifndef TESTS_NET_LAUNCHING_H
#define TESTS_NET_LAUNCHING_H

#include "tests/harness.h"
#include "tests/tools/run_shell.h"

#include <stdio.h>
#include <stdlib.h>

#define MPIEXEC "mpiexec.mpich "
#define MPIRUN "mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none "

static inline void set_number(const char *name, int number)
{
	char text[16];

	(void)snprintf(text, sizeof(text), "%d", number);
	setenv(name, text, 1);
}

static inline void prepare(void)
{
	char *path;

	cr_assert_geq(asprintf(&path, "%s:%s:/usr/sbin", TUTTI_LAUNCHED_DIR, getenv("PATH")), 0);
	setenv("PATH", path, 1);
	free(path);
	set_number("PORT", free_port());
	setenv("TUTTI_TIMEOUT", "100s", 1);
	setenv("OMPI_MCA_btl", "self,vader", 1);
	setenv("UCX_TLS", "self,sm", 1);
}

static inline void need(const char *program)
{
	if (shell_run("command -v \"$SCRIPT\"", program)->status)
		cr_skip_test("%s is not installed", program);
}

/* MPI and PMIx keep memory to the end. */
static inline void overlook_leaks(void)
{
	setenv("ASAN_OPTIONS", "detect_leaks=0", 1);
}

static inline struct shell *launch(const char *line, const char *script)
{
	struct shell *shell = shell_start(line, script);

	shell_finish();
	cr_assert(shell_is_deserted(60000), "a process outlived: %s", line);
	return shell;
}

/* Every rank of a world of that size has reported that many times. */
static inline void assert_worlds(const struct shell *shell, int size, int times)
{
	char line[32];

	assert_status(shell, 0);
	for (int rank = 0; rank < size; rank++) {
		(void)snprintf(line, sizeof(line), "rank %d of %d\n", rank, size);
		cr_assert_eq(occurrences(shell->out, line), times, "%s%s", shell->out, shell->err);
	}
}

static inline void assert_refused(const struct shell *shell, const char *part)
{
	cr_assert_neq(shell->status, 0);
	assert_has(shell->err, part);
}

#endif
