/* What each launcher's variables come to, alone and nested. */
#include "net/bootstrap/kvs/kvs.h"
#include "net/bootstrap/launchers/slurm.h"
#include "net/join.h"
#include "tests/net/fixture.h"

#include <stdlib.h>

#define TORCHRUN \
	"RANK=1 WORLD_SIZE=2 MASTER_ADDR=head MASTER_PORT=29500 " \
	"TORCHELASTIC_USE_AGENT_STORE=True "
#define MPIRUN "OMPI_COMM_WORLD_RANK=2 OMPI_COMM_WORLD_SIZE=3 PMIX_RANK=2 "
#define MPIEXEC "PMI_RANK=3 PMI_SIZE=4 MPI_LOCALRANKID=0 "
#define SRUN "SLURM_PROCID=4 SLURM_STEP_NUM_TASKS=5 SLURM_JOB_ID=77 SLURM_STEP_ID=2 " NODES
#define NODES "SLURM_STEP_NODELIST=n[1-2] "
#define POD "JOB_COMPLETION_INDEX=5 "
#define ADDRESS "MASTER_ADDR=head MASTER_PORT=1 "

TestSuite(launcher, .timeout = 60);

static struct settings settings;
static struct error error;

/* Of two values for a name, the later one counts. */
static tutti_status read_under(const char *variables, const tutti_config *config)
{
	char *copy = strdup(variables), *rest = copy;

	clearenv();
	for (char *pair; (pair = strsep(&rest, " ")) && *pair;) {
		const char *name = strsep(&pair, "=");

		setenv(name, pair, 1);
	}
	free(copy);
	return net_configure(&settings, config, &error);
}

Test(launcher, the_inner_one_wins_and_the_user_wins_over_all)
{
	static const struct {
		const char *variables;
		int rank, size;
		const struct kvs_class *kvs;
	} cases[] = {
		{TORCHRUN MPIRUN MPIEXEC SRUN POD, 1, 2, &kvs_torchrun},
		{TORCHRUN "TORCHELASTIC_USE_AGENT_STORE=False", 1, 2, NULL},
		{MPIRUN MPIEXEC SRUN POD, 2, 3, &kvs_pmix},
		{MPIEXEC SRUN POD "PMIX_RANK=4", 3, 4, &kvs_pmi},
		{SRUN POD "PMIX_RANK=4", 4, 5, &kvs_pmix},
		{SRUN POD, 4, 5, NULL},
		{SRUN "PMI_RANK=4 PMI_SIZE=5 PMI_FD=999", 4, 5, NULL},
		{POD ADDRESS "WORLD_SIZE=6", 5, 6, NULL},
		{"SLURM_PROCID=0 SLURM_NTASKS=8", 0, 1, NULL}, /* a batch script */
		{MPIRUN SRUN ADDRESS "RANK=7 WORLD_SIZE=8", 7, 8, NULL},
		{MPIRUN ADDRESS, 2, 3, NULL},
		{MPIRUN "MASTER_PORT=1", 2, 3, &kvs_pmix},
		{SRUN "WORLD_SIZE=9", 4, 9, NULL},
		{MPIRUN POD "WORLD_SIZE=1", 0, 1, NULL},
		{"RANK=0 WORLD_SIZE=1", 0, 1, NULL},
		{SRUN "OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=1", 0, 1, &kvs_pmix},
		{SRUN "PMIX_RANK=1 PMIX_NAMESPACE=prterun-a@1 WORLD_SIZE=2", 1, 2, &kvs_pmix},
		{SRUN ADDRESS "PMI_ID=1 PMI_PORT=a:1 WORLD_SIZE=2", 1, 2, NULL},
	};

	for (size_t i = 0; i < LENGTH(cases); i++) {
		cr_assert_eq(read_under(cases[i].variables, NULL), TUTTI_OK, "%s", error.text);
		cr_assert(settings.rank == cases[i].rank && settings.size == cases[i].size &&
				  settings.kvs == cases[i].kvs,
			  "%s", cases[i].variables);
	}
}

Test(launcher, a_config_wins_too)
{
	const tutti_config *config = TUTTI_CONFIG(.world_size = 9, .master_port = 1234);

	cr_assert_eq(read_under(TORCHRUN MPIRUN SRUN, config), TUTTI_OK);
	cr_assert(settings.rank == 0 && settings.size == 9 && !settings.kvs);
}

Test(launcher, slurm_meets_on_the_first_node)
{
	static const char *const cases[][2] = {
		{SRUN, "n1"},
		{SRUN "SLURM_STEP_NODELIST=a,b", "a"},
		{SRUN "SLURM_STEP_NODELIST=rack[2-3]node[08,11-14]-ib,login1", "rack2node08-ib"},
		{SRUN "SLURM_STEP_TASKS_PER_NODE=3,2", "n1"},
		{SRUN "SLURM_STEP_TASKS_PER_NODE=5", "localhost"},
		{SRUN "MASTER_ADDR=head", "head"},
		{SRUN "SLURM_JOB_NODELIST_HET_GROUP_0=n2", "n2"},
		{SRUN "SLURM_JOB_NODELIST_HET_GROUP_0=elsewhere", "n1"},
		{SRUN "SLURM_PROCID=0 SLURMD_NODENAME=n2", "n2"},
	};

	for (size_t i = 0; i < LENGTH(cases); i++) {
		cr_assert_eq(read_under(cases[i][0], NULL), TUTTI_OK, "%s", error.text);
		cr_assert_str_eq(settings.master_addr, cases[i][1]);
	}
}

Test(launcher, each_step_of_slurm_has_its_own_port_and_name)
{
	cr_assert_eq(read_under(SRUN, NULL), TUTTI_OK);

	struct settings first = settings;
	cr_assert_eq(read_under(SRUN "SLURM_STEP_ID=3", NULL), TUTTI_OK);
	cr_assert_neq(first.master_port, settings.master_port);
	cr_assert_str_neq(first.job, settings.job);
}

Test(launcher, a_range_of_ports_holds_the_one_of_slurm_too)
{
	cr_assert_eq(read_under(SRUN "TUTTI_PORTS=50000-50009", NULL), TUTTI_OK);
	cr_assert(settings.master_port >= 50005 && settings.master_port <= 50009);
}

Test(launcher, a_bad_variable_is_named)
{
	static const char *const cases[][2] = {
		{MPIRUN "OMPI_COMM_WORLD_RANK=3", "OMPI_COMM_WORLD_RANK is '3'; it must be a whole "
						  "number from 0 to 2"},
		{MPIEXEC "PMI_SIZE=65537", "PMI_SIZE is '65537'"},
		{SRUN "SLURM_PROCID=1x", "SLURM_PROCID is '1x'"},
		{SRUN "SLURM_STEP_NODELIST=", "does not begin with a host"},
		{SRUN "SLURM_STEP_NODELIST=n[1-", "does not begin with a host"},
		{SRUN "SLURM_STEP_NODELIST=n[]", "does not begin with a host"},
		{POD ADDRESS, "JOB_COMPLETION_INDEX is set but WORLD_SIZE is not"},
		{POD "WORLD_SIZE=6", "MASTER_ADDR is not set"},
	};

	for (size_t i = 0; i < LENGTH(cases); i++) {
		cr_assert_eq(read_under(cases[i][0], NULL), TUTTI_INVALID, "%s", cases[i][0]);
		ASSERT_HAS(error.text, cases[i][1]);
	}
}

Test(launcher, several_processes_never_become_worlds_of_one_unasked)
{
	static const char *const cases[] = {
		MPIRUN "RANK=0 WORLD_SIZE=1",
		MPIEXEC "RANK=0 WORLD_SIZE=1",
		SRUN "RANK=0 WORLD_SIZE=1",
		POD "RANK=0 WORLD_SIZE=1",
		MPIRUN "RANK=0 WORLD_SIZE=1 TUTTI_TRANSPORT=mpi",
		MPIEXEC "MPI_LOCALNRANKS=4 OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=1",
		"PMIX_RANK=0",
		"PMIX_RANK=0 RANK=0 WORLD_SIZE=1",
		"PMIX_RANK=0 PMIX_NAMESPACE=prterun-a@1 SLURM_STEP_NUM_TASKS=1",
		"PMI_ID=0 PMI_PORT=a:1",
		"PMI_RANK=1",
		"SLURM_PROCID=1",
		"MV2_COMM_WORLD_SIZE=2",
	};

	for (size_t i = 0; i < LENGTH(cases); i++) {
		cr_assert_eq(read_under(cases[i], NULL), TUTTI_INVALID, "%s", cases[i]);
		ASSERT_HAS(error.text, "processes that work alone");
		cr_assert_eq(read_under(cases[i], TUTTI_CONFIG(.world_size = 1)), TUTTI_OK);
	}
}

static int no_broadcast(void *data, size_t bytes, void *arg)
{
	(void)data, (void)bytes, (void)arg;
	return 1;
}

Test(launcher, it_names_the_job_unless_the_user_or_the_program_does)
{
	static const char *const cases[][2] = {
		{MPIRUN SRUN ADDRESS "PMIX_NAMESPACE=9", "9"},
		{MPIRUN ADDRESS "PMIX_NAMESPACE=9 RANK=2 WORLD_SIZE=3", "9"},
		{SRUN ADDRESS, "77.2"},
		{SRUN ADDRESS "PMIX_RANK=4 PMIX_NAMESPACE=slurm.pmix.77.2", "77.2"},
		{ADDRESS "RANK=0 WORLD_SIZE=2 SLURM_JOB_ID=77", "77"},
		{TORCHRUN SRUN "TORCHELASTIC_RUN_ID=r TORCHELASTIC_USE_AGENT_STORE=False", "r"},
		{SRUN "TUTTI_JOB=mine", "mine"},
	};

	for (size_t i = 0; i < LENGTH(cases); i++) {
		cr_assert_eq(read_under(cases[i][0], NULL), TUTTI_OK, "%s", error.text);
		cr_assert_str_eq(settings.job, cases[i][1]);
	}
	cr_assert_eq(read_under(TORCHRUN "TORCHELASTIC_RUN_ID=r LOCAL_WORLD_SIZE=2",
				TUTTI_CONFIG(.broadcast = no_broadcast)),
		     TUTTI_OK);
	cr_assert(!settings.job[0] && !settings.one_host);
}

Test(launcher, a_list_of_slurms_nodes_is_expanded_in_order)
{
	static const char list[] = "r[2-3]n[08,10-11]-ib,login";
	static const char *const names[] = {"r2n08-ib", "r2n10-ib", "r2n11-ib", "r3n08-ib",
					    "r3n10-ib", "r3n11-ib", "login"};
	static const char *const malformed[] = {"", ",", "n[2-1]", "n[1,]", "n[1-99999999999]"};
	char name[HOST_NAME_SIZE];

	for (size_t i = 0; i < LENGTH(names); i++) {
		cr_assert(slurm_node_at(list, i, name));
		cr_assert_str_eq(name, names[i]);
	}
	cr_assert_not(slurm_node_at(list, LENGTH(names), name));
	for (size_t i = 0; i < LENGTH(malformed); i++)
		cr_assert_not(slurm_node_at(malformed[i], 0, name), "%s", malformed[i]);
}
