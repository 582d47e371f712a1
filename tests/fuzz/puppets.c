/* Stands in for the rendezvous, and for the listener where a link is to be open from the start. */
#include "tests/fuzz/puppets.h"

#include "coll/group/world.h"
#include "net/transport/shm/shm_link.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
	ACTS_AT_ONCE = 3
};

static struct {
	struct task task;
	struct fixture *fixture;
} opening;

int puppet_file(size_t bytes, bool sealed)
{
	int file = memfd_create("puppet", MFD_ALLOW_SEALING);

	CHECK(file >= 0 && ftruncate(file, (off_t)bytes) == 0);
	CHECK(!sealed || fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK) == 0);
	return file;
}

void puppet_resume(struct puppet *puppet, struct tcp_link *link, const struct resumption *theirs)
{
	struct resumption ours = tcp_resumption(link);
	int ends[2];

	socket_pair(ends);
	puppet->socket = ends[0];
	CHECK_EQ(tcp_resume(link, (struct byte_stream){.fd = ends[1]}, 0, &ours, theirs, true), 0);
}

static void link_puppet(struct net *net, struct puppet *puppet, int rank)
{
	struct link *link;
	int ends[2];

	socket_pair(ends);
	if (net->shm) {
		puppet->socket = ends[0];
		puppet->file = puppet_file(PUPPET_FILE_BYTES, true);
		CHECK_EQ(shm_link(net, rank, ends[1], dup(puppet->file), SUBJECT, &link), 0);
	} else {
		struct tcp_link *tcp = tcp_link_new(net);

		CHECK(tcp);
		puppet_resume(puppet, tcp, &(struct resumption){.session = 1});
		puppet->liveness = ends[0];
		CHECK_EQ(liveness_adopt(&tcp->liveness, ends[1], 0, true), 0);
		discard_input(puppet->liveness);
		link = &tcp->link;
	}
	peer_open(peer_of(net, rank), link);
	net->peers[rank]->heard = true;
}

/* With `dies`, a puppet also ends its liveness connection, which proves its death. */
static void hang_up_puppet(struct puppet *puppet, bool dies)
{
	hang_up(&puppet->socket);
	if (dies)
		hang_up(&puppet->liveness);
}

/* The endpoints name no address but the subject's own, and Unix sockets with a random name. */
static void meet_puppets(struct task *task)
{
	struct net *net = opening.fixture->net;
	struct endpoint *endpoints = memory_zalloc((size_t)net->size, sizeof(*endpoints)), own;
	struct neighbours walk = {0};
	union address loopback;
	struct error error;

	(void)task;
	CHECK(endpoints && address_parse(&loopback, "127.0.0.1", 0));
	CHECK_EQ(net->client.make_endpoint(&net->client, &loopback, &own, &error), TUTTI_OK);
	for (int rank = 0; rank < net->size; rank++) {
		endpoints[rank] = own;
		endpoints[rank].nonce ^= (uint64_t)(rank ^ SUBJECT);
	}
	net->client.rank = SUBJECT;
	net->client.done(&net->client, endpoints, NULL);
	for (int rank; (rank = context_neighbour(net->world, &walk)) >= 0;)
		link_puppet(net, &opening.fixture->puppets[rank], rank);
}

__typeof__(rendezvous_start) __wrap_rendezvous_start;
__typeof__(rendezvous_free) __wrap_rendezvous_free;

struct rendezvous *__wrap_rendezvous_start(struct loop *loop, const struct settings *settings,
					   int64_t deadline, struct rendezvous_client *client)
{
	(void)settings, (void)deadline;
	opening.fixture->net = OWNER(client, struct net, client);
	task_init(&opening.task, meet_puppets);
	task_schedule(loop, &opening.task);
	return (struct rendezvous *)&opening;
}

void __wrap_rendezvous_free(struct rendezvous *rendezvous)
{
	(void)rendezvous;
}

void fixture_open(struct fixture *fixture, int size, tutti_transport transport)
{
	const tutti_config *config =
		TUTTI_CONFIG(.rank = SUBJECT, .world_size = size, .master_addr = "127.0.0.1",
			     .master_port = 1, .transport = transport, .loop = TUTTI_LOOP_EPOLL,
			     .progress = TUTTI_PROGRESS_CALLER, .token = "the job's token");

	for (int rank = 0; rank < PUPPETS_MAX; rank++)
		fixture->puppets[rank] = (struct puppet){.socket = -1, .file = -1, .liveness = -1};
	opening.fixture = fixture;
	CHECK_EQ(tutti_init(config, &fixture->world), TUTTI_OK);
	CHECK_EQ(tutti_rank(fixture->world), SUBJECT);
}

void fixture_close(struct fixture *fixture)
{
	for (int rank = 0; rank < PUPPETS_MAX; rank++) {
		hang_up_puppet(&fixture->puppets[rank], true);
		hang_up(&fixture->puppets[rank].file);
	}
	settle(fixture->net->loop);
	for (int rank = 0; rank < fixture->net->size;
	     rank++) /* so that finalize waits for no dial */
		if (rank != SUBJECT && fixture->net->peers[rank])
			peer_end(fixture->net->peers[rank], CAUSE_GONE);
	CHECK_EQ(tutti_finalize(fixture->world), TUTTI_OK);
}

void fixture_play(struct input *input, tutti_transport transport,
		  void (*speak)(struct fixture *, int rank, const struct input *),
		  void (*listen)(struct fixture *, int rank))
{
	const struct move *move = &input->move;
	struct act acts[ACTS_AT_ONCE] = {0};
	struct fixture fixture;
	size_t begun = 0;

	fixture_open(&fixture, ACT_RANKS, transport);
	while (next_move(input)) {
		int rank = move->who & 2; /* either neighbour of the subject */

		if (move->action == MOVE_BEGIN && begun < ACTS_AT_ONCE)
			act_begin(&acts[begun++], fixture.world, move->number);
		else if (move->action == MOVE_ABORT)
			tutti_abort(
				acts[move->who % ACTS_AT_ONCE].futures[move->number % ACT_FUTURES]);
		else if (move->action == MOVE_HANG_UP)
			hang_up_puppet(&fixture.puppets[rank], move->who & 1);
		else if (move->action == MOVE_WAIT)
			fire_next_timer(fixture.net->loop);
		else if (move->action != MOVE_BEGIN)
			speak(&fixture, rank, input);
		fixture.puppets[rank].stalled |= move->action == MOVE_STALL;
		settle(fixture.net->loop);
		for (rank = 0; rank < ACT_RANKS; rank += 2)
			if (!fixture.puppets[rank].stalled)
				listen(&fixture, rank);
		settle(fixture.net->loop);
	}
	for (size_t i = 0; i < begun; i++)
		act_end(&acts[i]);
	fixture_close(&fixture);
}
