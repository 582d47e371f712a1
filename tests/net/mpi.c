/* The MPI link, under the real mpirun and mpiexec. The program is tests/launched/mpi_steps.c. */
#include "tests/net/launching.h"

#include <unistd.h>

static void prepare_mpi(void)
{
	prepare();
	overlook_leaks();
	setenv("TUTTI_TRANSPORT", "mpi", 1);
}

TestSuite(mpi, .init = prepare_mpi, .fini = shell_clean, .timeout = 600);

#define LONG .timeout = 6 * 3600 /* the tests that these run have limits of their own */

static const struct mpi {
	const char *family, *tool, *launcher, *linked;
} mpis[] = {
	{"openmpi", "mpirun.openmpi", MPIRUN "--mca pml ob1 --mca orte_tmpdir_base $PWD ",
	 "steps_ompi-c"},
	{"mpich", "mpiexec.mpich", MPIEXEC, "steps_mpich"},
};

static const struct mpi *const open_mpi = &mpis[0], *const mpich = &mpis[1];

static void need_mpi(const struct mpi *mpi)
{
	char path[512];

	need(mpi->tool);
	snprintf(path, sizeof(path), TUTTI_BUILD_DIR "/libtutti-%s.so", mpi->family);
	if (access(path, F_OK))
		cr_skip_test("the plug-in for %s has not been built", mpi->family);
}

static struct shell *take_steps(const struct mpi *mpi, int ranks, const char *program,
				const char *steps)
{
	char line[1024];

	need_mpi(mpi);
	snprintf(line, sizeof(line), "%s -n %d %s %s", mpi->launcher, ranks, program, steps);
	return launch(line, NULL);
}

static void assert_quiet_worlds(const struct shell *shell, int size, int times)
{
	assert_worlds(shell, size, times);
	cr_assert(!*shell->err && !strstr(shell->out, "UCX"), "%s%s", shell->out, shell->err);
}

/* Runs other tests of this executable, with their jobs over MPI: see tests/stand_ins.h. */
static void run_over(const struct mpi *mpi, const char *filter)
{
	char line[256];

	need_mpi(mpi);
	snprintf(line, sizeof(line),
		 "env -u BXFI_MAP -u TUTTI_TRANSPORT TUTTI_TEST_MPI=%s /proc/%d/exe -j1 --filter "
		 "\"$SCRIPT\"",
		 mpi->family, getpid());

	const struct shell *shell = launch(line, filter);
	assert_status(shell, 0);
	if (strstr(shell->err, "Tested: 0 "))
		cr_skip_test("this build has none of %s", filter);
	assert_has(shell->err, "Failing: 0 ");
}

/* Left out of the full run are tests that kill a rank, count threads or descriptors, expect a link
 * to take time to open, or expect the runtime's descriptor to fall silent. */
static const char *promises(void)
{
	if (full_run())
		return "@(@(tagged_messages|unexpected|message_storm|call_order|prior_work|same_"
		       "bits|"
		       "endings|hands_off|mismatch|callbacks|sparse)/*|failure/"
		       "!(*killed*|*needs_rank_0)|"
		       "lateness/!(*opening_a_link)|finalize/!(many_lives*)|embedding/"
		       "!(*goes_quiet*)|"
		       "progress/!(there_is_one*))";
	return "@(tagged_messages/each_tag*|failure/@(an_abort_ends*|a_timeout_names*|work_that*)|"
	       "hands_off/an_abort_frees*|embedding/*drives_collectives)";
}

Test(mpi, every_operation_matches_the_model_over_open_mpi, LONG)
{
	run_over(open_mpi, "reference/*");
}

Test(mpi, every_operation_matches_the_model_over_mpich, LONG)
{
	run_over(mpich, "reference/*");
}

Test(mpi, messages_aborts_and_timeouts_work_over_open_mpi, LONG)
{
	run_over(open_mpi, promises());
}

Test(mpi, messages_aborts_and_timeouts_work_over_mpich, LONG)
{
	run_over(mpich, promises());
}

/* There a small send is done while it still waits in the sender's MPI. MPICH 4.0 is left out, since
 * over TCP its own MPI_Finalize may hang. */
Test(mpi, all_of_that_works_over_open_mpis_tcp_too, LONG)
{
	ONLY_IN_FULL_RUN("it repeats the tests above");
	setenv("OMPI_MCA_btl", "self,tcp", 1);
	setenv("OMPI_MCA_btl_tcp_if_include", "lo", 1);

	const char *all = promises();
	unsetenv("TUTTI_TEST_FULL"); /* each in its short form */
	run_over(open_mpi, all);
	run_over(open_mpi, "reference/*");
	assert_quiet_worlds(take_steps(open_mpi, 3, "steps", "init litter twins litter"), 3, 3);
}

/* Its matched probes lose messages that need a rendezvous. */
Test(mpi, large_messages_cross_open_mpis_ofi_mtl)
{
	static const struct mpi over_ofi = {
		"openmpi", "mpirun.openmpi",
		MPIRUN "--mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include 'tcp;ofi_rxm' "
		       "--mca orte_tmpdir_base $PWD ",
		NULL};

	need("ompi_info");
	if (shell_run("ompi_info | grep -q 'mtl: ofi'", NULL)->status)
		cr_skip_test("this Open MPI has no ofi MTL");
	setenv("FI_TCP_IFACE", "lo", 1);
	assert_worlds(take_steps(&over_ofi, 3, "steps", "bulk litter init"), 3, 2);
}

Test(mpi, a_program_without_mpi_gets_its_launchers_for_one_world_after_another)
{
	for (const struct mpi *mpi = open_mpi; mpi <= mpich; mpi++)
		assert_quiet_worlds(take_steps(mpi, 3, "steps", "init litter many twins litter"), 3,
				    3);
	assert_quiet_worlds(take_steps(mpich, 1, "steps", "init init"), 1, 2);
}

Test(mpi, a_program_with_mpi_goes_on_using_it_and_may_pass_a_communicator)
{
	for (const struct mpi *mpi = open_mpi; mpi <= mpich; mpi++) {
		const struct shell *shell =
			take_steps(mpi, 4, mpi->linked, "mpi_threads beside halves litter mpi_end");

		assert_quiet_worlds(shell, 4, 1);
		assert_worlds(shell, 2, 2);
		assert_quiet_worlds(take_steps(mpi, 2, mpi->linked, "init beside mpi_end"), 2, 2);
	}
}

Test(mpi, a_low_thread_level_rules_out_the_progress_thread)
{
	for (const struct mpi *mpi = open_mpi; mpi <= mpich; mpi++) {
		const struct shell *shell =
			take_steps(mpi, 2, mpi->linked, "mpi_plain beside mpi_end");

		assert_worlds(shell, 2, 1);
		cr_assert_eq(occurrences(shell->err, "forbids a progress thread"), 1, "%s",
			     shell->err);
	}
	assert_refused(take_steps(mpich, 2, mpich->linked, "mpi_plain threaded"),
		       "TUTTI_PROGRESS is thread, which MPI's thread level forbids");
}

/* MPICH cannot bear another thread's call once MPI_Finalize has begun. */
Test(mpi, mpi_may_end_before_the_world_does)
{
	for (const struct mpi *mpi = open_mpi; mpi <= mpich; mpi++) {
		setenv("TUTTI_PROGRESS", mpi == mpich ? "caller" : "thread", 1);

		const struct shell *shell =
			take_steps(mpi, 2, mpi->linked, "mpi_threads mpi_ends_first");

		assert_worlds(shell, 2, 1);
		assert_has(shell->err, "MPI_Finalize has come before tutti_finalize");
	}
}

Test(mpi, init_times_out_without_a_rank)
{
	for (const struct mpi *mpi = open_mpi; mpi <= mpich; mpi++) {
		const struct shell *shell =
			take_steps(mpi, 2, mpi->linked, "mpi_threads alone mpi_end");

		assert_status(shell, 0);
	}
}

Test(mpi, an_exit_stops_the_progress_thread_before_it_ends_mpi)
{
	for (const struct mpi *mpi = open_mpi; mpi <= mpich; mpi++)
		for (int i = 0; i < 4; i++)
			assert_worlds(take_steps(mpi, 2, "steps", "bolt"), 2, 1);
}

Test(mpi, a_rank_that_exits_is_lost_and_one_that_fails_ends_the_job)
{
	for (const struct mpi *mpi = open_mpi; mpi <= mpich; mpi++) {
		assert_worlds(take_steps(mpi, 3, "steps", "vanish"), 2, 1);

		const struct shell *shell = take_steps(mpi, 3, "steps", "fail");
		cr_assert(shell->status != 0 && !strstr(shell->out, " of 2\n"), "%s", shell->out);
	}
}

Test(mpi, the_mpi_in_the_process_wins_over_the_launchers)
{
	assert_quiet_worlds(take_steps(mpich, 2, "steps", "load_mpich init"), 2, 1);
	assert_refused(take_steps(open_mpi, 2, "steps", "load_mpich init"),
		       "mpirun has started 2 ranks, but MPICH");
	assert_refused(launch("TUTTI_MPI_PLUGIN=OpenMPI steps_mpich init", NULL),
		       "libmpich.so.12, but ");
}

Test(mpi, what_is_missing_or_wrong_is_named)
{
	static const char *const cases[][2] = {
		{"steps init", "no launcher of an MPI has started this process"},
		{"tutti run -n 2 steps init", "no launcher of an MPI has started this process"},
		{"TUTTI_MPI_PLUGIN=./none.so steps init",
		 "there is no MPI plug-in ./none.so; build"},
		{": >empty.so; TUTTI_MPI_PLUGIN=./empty.so steps init",
		 "empty.so cannot be loaded"},
		{"TUTTI_MPI_PLUGIN='" TUTTI_BUILD_DIR "/libtutti.so' steps init",
		 "is no MPI plug-in"},
		{"cp '" TUTTI_BUILD_DIR "'/libtutti.so.? .; "
		 "LD_LIBRARY_PATH=. PMI_RANK=0 PMI_SIZE=2 steps init",
		 "there is no MPI plug-in ./libtutti-mpich.so"},
	};

	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++)
		assert_refused(launch(cases[i][0], NULL), cases[i][1]);
	assert_refused(take_steps(mpich, 2, "env WORLD_SIZE=3 steps", "init"),
		       "RANK or WORLD_SIZE disagrees with MPI");
}
