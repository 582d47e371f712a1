/* The manual's whole programs, started as it says. That of the README is one of the examples. So is
 * the passage of CUDA, which is compiled where there is an nvcc, and needs a GPU to run. */
#include "tests/net/launching.h"

#include <unistd.h>

TestSuite(docs_programs, .timeout = 300, .fini = shell_clean);

static const char *output_on_four_ranks(const char *source)
{
	const struct shell *shell =
		launch("tutti run -n 4 '" TUTTI_DOCS_DIR "'/${SCRIPT%.c}", source);

	assert_status(shell, 0);
	cr_assert_str_empty(shell->err);
	return shell->out;
}

Test(docs_programs, a_sum_comes_to_a_callback_on_libuv)
{
	cr_assert_eq(occurrences(output_on_four_ranks("on_libuv.c"), "the sum is 4\n"), 4);
}

Test(docs_programs, workers_sum_their_squares)
{
	assert_has(output_on_four_ranks("squares.c"), "14\n");
}

Test(docs_programs, a_communicator_becomes_a_world_over_mpi_and_over_links)
{
	if (access(TUTTI_DOCS_DIR "/documented", X_OK))
		cr_skip_test("these fragments need MPICH");
	prepare();
	overlook_leaks();
	assert_worlds(launch(MPIEXEC "-n 4 \"$SCRIPT\"", TUTTI_DOCS_DIR "/documented"), 2, 4);
}
