/* tutti_init(NULL) under the real launchers. The program is tests/launched/program.c. */
#include "tests/net/hosts.h"
#include "tests/net/launching.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define TORCHRUN "torchrun --no-python --master-addr 127.0.0.1 --master-port $PORT "
#define IN_SLURM "'" TUTTI_SOURCE_DIR "/tests/launched/slurm.sh' \"$SCRIPT\""

TestSuite(launchers, .init = prepare, .fini = shell_clean, .timeout = 400);

/* Both hosts have the same address on a container bridge, and list it before the useful one. */
static void make_two_hosts(void)
{
	char path[64];
	int hosts[2];

	hosts_new_pair(hosts);
	for (int i = 1; i >= 0; i--) {
		cr_assert(host_enter(hosts[i]));
		HOST_IP("address", "add", "172.17.0.1/32", "dev", "lo");
	}
	cr_assert(host_set_names("127.0.0.1 localhost\n10.1.0.1 node08\n10.1.0.2 node09"));
	(void)snprintf(path, sizeof(path), "/proc/%d/fd/%d", getpid(), hosts[1]);
	setenv("HOST1", path, 1);
	set_number("HOST1_FD", hosts[1]);
}

Test(launchers, mpiexec_starts_a_world)
{
	need("mpiexec.mpich");
	assert_worlds(launch(MPIEXEC "-n 3 launched init", NULL), 3, 1);
	assert_worlds(launch(MPIEXEC "-n 1 launched init init", NULL), 1, 2);
}

Test(launchers, mpiexec_serves_one_init_and_the_second_says_what_to_do)
{
	need("mpiexec.mpich");
	assert_refused(launch(MPIEXEC "-n 2 launched init init", NULL),
		       "an earlier tutti_init, MPI_Finalize or a wrapper has used that up");
	assert_worlds(launch("MASTER_ADDR=localhost MASTER_PORT=$PORT " MPIEXEC
			     "-n 2 launched init init",
			     NULL),
		      2, 2);
}

Test(launchers, mpiexec_spans_hosts)
{
	need("mpiexec.mpich");
	make_two_hosts();
	assert_worlds(launch("TUTTI_TRANSPORT=tcp " MPIEXEC
			     "-launcher fork -hosts node08:2,node09:2 "
			     "-n 2 launched init : -n 2 nsenter --net=$HOST1 launched init",
			     NULL),
		      4, 1);
}

Test(launchers, a_rank_that_never_calls_init_times_the_others_out)
{
	need("mpiexec.mpich");
	need("mpirun.openmpi");
	overlook_leaks();
	setenv("TUTTI_TIMEOUT", "5s", 1);
	assert_refused(launch(MPIEXEC "-n 1 launched init : -n 1 sleep 300", NULL),
		       "timed out after 5000 ms: not all ranks of mpiexec have called tutti_init");
	assert_refused(launch(MPIRUN "-n 1 launched init : -n 1 sleep 300", NULL),
		       "timed out after 5000 ms: not all ranks of mpirun have called tutti_init");
}

/* Not through PMIx, whose server may leave a rank that has reconnected out of the next fence. */
Test(launchers, mpirun_starts_one_world_after_another)
{
	need("mpirun.openmpi");
	overlook_leaks();
	assert_worlds(launch("MASTER_ADDR=localhost MASTER_PORT=$PORT " MPIRUN
			     "-n 3 launched init init init",
			     NULL),
		      3, 3);
}

/* The script stands in for ssh. */
Test(launchers, mpirun_spans_hosts)
{
	need("mpirun.openmpi");
	make_two_hosts();
	overlook_leaks();
	assert_worlds(launch("echo \"$SCRIPT\" >agent; chmod +x agent; unshare --uts sh -c '"
			     "hostname node08; " MPIRUN "--mca plm_rsh_agent $PWD/agent "
			     "--mca oob_tcp_if_include wire --host node08:2,node09:2 -n 4 "
			     "launched init'",
			     "#!/bin/sh\n"
			     "shift; exec nsenter --net=$HOST1 unshare --uts sh -c \"hostname "
			     "node09; $*\""),
		      4, 1);
}

Test(launchers, without_the_pmix_library_mpirun_needs_an_address)
{
	need("mpirun.openmpi");
	assert_refused(launch(": >libpmix.so.2; " MPIRUN
			      "-n 2 env LD_LIBRARY_PATH=$PWD launched init",
			      NULL),
		       "under mpirun, Tutti needs libpmix.so.2");
	assert_worlds(launch(": >libpmix.so.2; MASTER_ADDR=localhost MASTER_PORT=$PORT " MPIRUN
			     "-n 2 env LD_LIBRARY_PATH=$PWD launched init",
			     NULL),
		      2, 1);
}

static void assert_works_beside_mpi(const char *line)
{
	overlook_leaks();

	const struct shell *shell = launch(line, NULL);
	assert_worlds(shell, 4, 2);
	assert_worlds(shell, 2, 2);
}

Test(launchers, an_mpich_program_makes_worlds_from_the_launcher_and_from_communicators)
{
	need("mpiexec.mpich");
	need("launched_mpich");
	assert_works_beside_mpi(MPIEXEC "-n 4 launched_mpich mpi init halves init");
	assert_works_beside_mpi(MPIEXEC "-n 4 launched_mpich init mpi halves init");
	assert_worlds(launch(MPIEXEC "-n 2 launched_mpich init init exit", NULL), 2, 2);
}

Test(launchers, an_open_mpi_program_makes_worlds_from_the_launcher_and_from_communicators)
{
	need("mpirun.openmpi");
	need("launched_ompi-c");
	assert_works_beside_mpi(MPIRUN "-n 4 launched_ompi-c mpi init halves init");
	assert_works_beside_mpi(MPIRUN "-n 4 launched_ompi-c init mpi halves init");
	assert_worlds(launch(MPIRUN "-n 2 launched_ompi-c init exit", NULL), 2, 1);
}

/* Each launcher starts only one of the two ranks, which must not take the other for its peer. */
Test(launchers, two_launchers_form_one_job_only_if_it_has_a_name)
{
	static const char script[] =
		"export MASTER_ADDR=localhost MASTER_PORT=$PORT WORLD_SIZE=2; "
		"RANK=0 $L -n 1 launched init & RANK=1 $L -n 1 launched init; s=$?; "
		"[ $s = 0 ] || kill $!; wait $!; exit $s";

	need("mpiexec.mpich");
	need("mpirun.openmpi");
	overlook_leaks();
	for (int i = 0; i < 2; i++) {
		setenv("L", i ? MPIRUN : MPIEXEC, 1);
		assert_refused(launch("sh -c \"$SCRIPT\"", script), "belongs to another job");
		assert_worlds(launch("TUTTI_JOB=both sh -c \"$SCRIPT\"", script), 2, 1);
	}
}

Test(launchers, an_inner_launcher_wins)
{
	need("mpiexec.mpich");
	assert_worlds(
		launch(MPIEXEC "-n 2 tutti run -n 3 launched init | sed 's/^.*rank/rank/'", NULL),
		3, 2);
}

static void need_torchrun(void)
{
	ONLY_IN_FULL_RUN("PyTorch is slow to start");
	need("torchrun");
}

Test(launchers, torchrun_starts_one_world_after_another)
{
	need_torchrun();
	assert_worlds(launch(TORCHRUN "--nproc-per-node 3 launched init init", NULL), 3, 2);
	assert_worlds(launch("torchrun --no-python --standalone --local-addr 127.0.0.1 "
			     "--nproc-per-node 2 launched init",
			     NULL),
		      2, 1);
}

/* In the second life rank 0 comes last, so the other reads the first life's unique id. */
Test(launchers, torchrun_restarts_the_ranks)
{
	need_torchrun();
	assert_worlds(launch(TORCHRUN "--nproc-per-node 2 --max-restarts 1 sh -ec \"$SCRIPT\"",
			     "[ $TORCHELASTIC_USE_AGENT_STORE = True ]; "
			     "[ $TORCHELASTIC_RESTART_COUNT$RANK != 10 ] || sleep 1; "
			     "launched init; touch done$RANK; " UNTIL_EXISTS("done0")
				     UNTIL_EXISTS("done1") "[ $TORCHELASTIC_RESTART_COUNT = 1 ]"),
		      2, 2);
}

Test(launchers, torchrun_spans_hosts)
{
	need_torchrun();
	make_two_hosts();
	assert_worlds(
		launch("set -- torchrun --no-python --master-addr node08 --nnodes 2 "
		       "--nproc-per-node 2; nsenter --net=$HOST1 \"$@\" --node-rank 1 launched "
		       "init & \"$@\" --node-rank 0 launched init && wait $!",
		       NULL),
		4, 1);
}

Test(launchers, tutti_run_has_its_own_port_under_torchrun)
{
	assert_worlds(
		launch("TORCHELASTIC_USE_AGENT_STORE=True tutti run -n 2 launched init", NULL), 2,
		1);
}

static void need_slurm(void)
{
	ONLY_IN_FULL_RUN("a Slurm cluster is slow to start");
	need("slurmctld");
	need("slurmd");
	need("srun");
	need("munged");
	make_two_hosts();
}

Test(launchers, srun_needs_no_plug_in)
{
	need_slurm();

	const struct shell *shell = launch(
		IN_SLURM, "srun --mpi=none -N2 -n4 launched init init; "
			  "sbatch --wait -N1 -n3 -o log --wrap 'srun launched init'; cat log; "
			  "salloc -N2 -n4 launched init");
	assert_worlds(shell, 4, 2);
	assert_worlds(shell, 3, 1);
	assert_worlds(shell, 1, 1);
}

Test(launchers, srun_finds_rank_0_on_any_node)
{
	need_slurm();
	assert_worlds(launch(IN_SLURM,
			     "srun -n1 -w node09 launched init : -n2 -w node08 launched init; "
			     "srun -n3 -m arbitrary -w node09,node08,node08 launched init"),
		      3, 2);
}

/* Without the list of nodes, the first init can succeed only through the plug-in. */
Test(launchers, srun_with_pmi2)
{
	need_slurm();
	assert_worlds(launch(IN_SLURM,
			     "srun --mpi=pmi2 -N2 -n4 env -u SLURM_STEP_NODELIST launched init; "
			     "srun --mpi=pmi2 -N2 -n4 launched init init"),
		      4, 3);
}

Test(launchers, srun_with_pmix)
{
	need_slurm();
	overlook_leaks();
	assert_worlds(launch(IN_SLURM,
			     "srun --mpi=pmix -N2 -n4 env -u SLURM_STEP_NODELIST launched init"),
		      4, 1);
}

Test(launchers, srun_starts_the_mpi_of_its_plug_in_for_the_mpi_link)
{
	need("mpiexec.mpich");
	need("mpirun.openmpi");
	need_slurm();
	overlook_leaks();
	setenv("TUTTI_TRANSPORT", "mpi", 1);
	assert_worlds(launch(IN_SLURM, "srun --mpi=pmi2 -N1 -n2 steps init init; "
				       "srun --mpi=pmix -N1 -n2 steps init init"),
		      2, 4);
}

/* Both nodes have the host name node08, so on the other one mpirun would wait for a further step.
 */
Test(launchers, the_mpi_launchers_win_inside_a_step_of_slurm)
{
	need("mpiexec.mpich");
	need("mpirun.openmpi");
	need_slurm();
	overlook_leaks();
	assert_worlds(launch(IN_SLURM,
			     "srun --mpi=pmi2 -N1 -n2 " MPIEXEC
			     "-launcher fork -hosts localhost -n 3 launched init; "
			     "srun --mpi=pmi2 -w node08 -n1 " MPIRUN "-n 3 launched init"),
		      3, 3);
}
