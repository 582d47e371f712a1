/* What `tutti doctor` finds on a host, which is a network namespace of the test's own. */
#include "tests/net/hosts.h"
#include "tests/net/launching.h"
#include "tests/tools/doctor_visit.h"

#include <errno.h>
#include <sys/syscall.h>

static void move_to_a_new_host(void)
{
	prepare();
	overlook_leaks();
	host_new();
}

TestSuite(doctor_host, .init = move_to_a_new_host, .fini = shell_clean, .timeout = 240);

static const char *assert_says(const char *line, int status, const char *const *parts)
{
	const struct shell *shell = launch(line, NULL);

	assert_status(shell, status);
	for (; *parts; parts++)
		cr_assert(report_has(shell->out, *parts), "no '%s' in:\n%s", *parts, shell->out);
	return shell->out;
}

#define SAYS(line, status, ...) assert_says(line, status, (const char *const[]){__VA_ARGS__, NULL})

Test(doctor_host, reports_every_topic)
{
	HOST_IP("link", "add", "eth7", "type", "veth", "peer", "name", "other");
	HOST_IP("address", "add", "10.9.0.5/24", "dev", "eth7");
	HOST_IP("link", "set", "eth7", "up");
	SAYS("tutti doctor", 0, "launcher *none*world of one",
	     uring_is_available() ? "loop *io_uring, because" : "loop *epoll, because",
	     "shared memory *memfd", "kernels *", "interface *lo: 127.0.0.1",
	     "interface *eth7: 10.9.0.5, not connected", "address *from which it reaches rank 0",
	     "  MPI ", "  CUDA ", "  NCCL ", "No job of yours");
	SAYS("TUTTI_IFNAME=eth7 TUTTI_LOOP=epoll TUTTI_TRANSPORT=tcp tutti doctor", 0,
	     "epoll, as TUTTI_LOOP asks", "shared memory *not used", "-> bring it up",
	     "address *10.9.0.5");
}

Test(doctor_host, says_what_a_container_refuses_and_what_to_do)
{
	refuse_syscall(SYS_io_uring_setup, EPERM);
	SAYS("ulimit -f 64; tutti doctor", 0,
	     "epoll, because the kernel refuses io_uring: Operation not permitted", "-> *seccomp",
	     "shared memory *cannot grow", "-> *ulimit -f");
	refuse_syscall(SYS_memfd_create, ENOSYS);
	SAYS("TUTTI_LOOP=uring tutti doctor", 0, "loop *none: the kernel refuses the required",
	     "shared memory *none, so links within the host use TCP", "-> allow memfd_create");
}

Test(doctor_host, a_bad_setting_is_a_finding_like_the_others)
{
	SAYS("TUTTI_TRANSPORT=smh tutti doctor", 1, "settings *TUTTI_TRANSPORT is 'smh'",
	     "-> the accepted values are auto", "kernels *");
	SAYS("TUTTI_TRANSPORT=mpi tutti doctor", 1, "settings *no launcher of an MPI",
	     "-> use mpirun");
	SAYS("MASTER_ADDR=10.8.0.1 TUTTI_MPI_PLUGIN=./none.so tutti doctor", 0,
	     "address *no route to MASTER_ADDR", "-> check MASTER_ADDR",
	     "MPI *there is no MPI plug-in ./none.so", "-> build Tutti with");
	SAYS("ulimit -n 64; RANK=1 WORLD_SIZE=100 MASTER_ADDR=::1 MASTER_PORT=9 TUTTI_TIMEOUT=1ms "
	     "tutti doctor",
	     1, "descriptors *64 at most", "init *timed out");
}

Test(doctor_host, under_a_launcher_only_rank_0_reports)
{
	const char *report =
		SAYS("tutti run -n 3 tutti doctor", 0, "launcher *rank 0 of 3, which meet at",
		     "The job has 3 ranks on 1 host");

	cr_assert_eq(occurrences(report, "Host "), 1, "%s", report);
	need("mpiexec.mpich");
	SAYS(MPIEXEC "-n 2 tutti doctor", 0,
	     "mpiexec: this is rank 0 of 2, which meet through the launcher",
	     "MPI *MPICH*plug-in mpich, with TUTTI_TRANSPORT=mpi");
	SAYS("TUTTI_TRANSPORT=mpi " MPIEXEC "-n 2 tutti doctor", 0, "which meet through MPI",
	     "plug-in mpich, in use", "2 ranks on 1 host");
}

Test(doctor_host, beside_a_running_job_it_joins_only_when_told_to)
{
	tutti_group *job;

	cr_assert_eq(tutti_init(NULL, &job), TUTTI_OK);
	SAYS("tutti run -n 2 tutti doctor", 0, "path *none is tested", "Job *: 1 rank");
	SAYS("tutti run -n 2 tutti doctor --paths", 0, "The job has 2 ranks");
	tutti_finalize(job);
}

static void count_topics(const tutti_finding *finding, void *count)
{
	cr_assert(*finding->topic && *finding->fact && finding->peer == -1);
	++*(int *)count;
}

Test(doctor_host, a_program_can_examine_without_joining)
{
	int count = 0;

	cr_assert_eq(tutti_examine(NULL, NULL, NULL, NULL), TUTTI_INVALID);
	cr_assert_eq(tutti_examine(TUTTI_CONFIG(.rank = 1, .world_size = 2, .master_addr = "::1",
						.master_port = 9),
				   count_topics, &count, NULL),
		     TUTTI_OK);
	cr_assert_geq(count, 7);
}
