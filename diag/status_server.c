/* Reports this rank's status to `tutti doctor`. Only an operation that is still pending after
 * INQUIRY_SETTLE counts as waiting. For those the rank sends a straggler query, which reaches other
 * hosts too.
 *
 * Each line of the answer has a keyword, some numbers and a text. tools/doctor/job.c reads them.
 *
 *   group ID SIZE RANK OUT            the current group, in which ranks are numbered; this rank;
 *                                     and whether it has dropped out of the job
 *   self BLOCKED PENDING ENDED LAST   whether a thread waits; how many operations are pending, and
 *                                     how many ended during the inquiry; the last to end, if any
 *   loop responds                     the program's event loop has dispatched during the inquiry
 *   work TEXT                         an operation that waits
 *   wait RANK FIRM MS RECEIVES        for that rank: 1 for a call, 0 for data under way;
 *                                     the operation's age; and whether it only receives here
 *   peer RANK STATE CALLED PID HOST   an enum presence, and the last collective of the group
 *                                     that the rank is known to have called */
#include "diag/status_server.h"

#include "diag/dump.h"
#include "net/fault/stragglers.h"
#include "net/socket/acceptor.h"
#include "runtime/embed.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#define QUESTION_STATUS "standing " STATUS_SERVER_VERSION
#define QUESTION_DUMP "dump " STATUS_SERVER_VERSION
#define ACCEPT_PAUSE (100 * MILLISECOND)

/* A rank answers within the sum of the first two times. */
#define INQUIRY_SETTLE (100 * MILLISECOND) /* work that ends sooner is not stuck */
#define INQUIRY_QUERY_TIME (500 * MILLISECOND)
#define INQUIRY_POLL_PERIOD (10 * MILLISECOND)

enum {
	INQUIRIES_MAX = 8,
	WORK_SHOWN = 16,
	ANSWER_BYTES = 128 * 1024, /* at most */
	PEER_LINE_BYTES = 128      /* at most */
};

_Static_assert(TUTTI_DUMP_MAX <= ANSWER_BYTES, "a dump is an answer too");

enum presence {
	ANSWERING,
	SILENT,
	LOST,
	FINALIZED
};

struct status_server {
	struct world *world;
	struct acceptor acceptor;
};

struct inquiry {
	struct world *world;
	struct accepted accepted;
	struct watch watch;
	struct timer timer;
	int64_t asked_at, queried_at; /* 0 until then */
	uint64_t ended_before, dispatches_before;
};

static bool was_pending_when_asked(const struct op *op, const struct inquiry *inquiry)
{
	return op->posted_at <= inquiry->asked_at + COARSE_CLOCK_LAG;
}

static enum presence presence_of(const tutti_group *group, int rank, uint64_t *called)
{
	const struct peer *peer = group->world->net.peers[context_member(group->context, rank)];
	bool answered = straggler_answer(group->context, rank, group->query, called);

	if (peer && peer->lost)
		return LOST;
	if (peer && peer->cause == CAUSE_FINALIZED)
		return FINALIZED;
	return answered ? ANSWERING : SILENT;
}

static void add_peer(const tutti_group *group, int rank, struct text *answer)
{
	const struct endpoint *endpoint =
		&group->world->net.endpoints[context_member(group->context, rank)];
	struct error host;
	uint64_t called;
	enum presence presence = presence_of(group, rank, &called);

	error_set(&host, TUTTI_OK, "%s", endpoint->hostname);
	text_add(answer, "peer %d %d %" PRIu64 " %d %s\n", rank, presence, called, endpoint->pid,
		 host.text);
}

static bool loop_has_responded(const struct inquiry *inquiry)
{
	const tutti_runtime *runtime = inquiry->world->runtime;

	return runtime->embedded && runtime->embedding.dispatches != inquiry->dispatches_before;
}

/* A loop whose thread is blocked in a wait cannot respond. */
static bool loop_may_yet_respond(const struct inquiry *inquiry)
{
	const tutti_runtime *runtime = inquiry->world->runtime;

	return runtime->embedded && !runtime_has_waiters(runtime) && !loop_has_responded(inquiry);
}

static void add_self(const struct inquiry *inquiry, struct text *answer)
{
	const struct world *world = inquiry->world;
	struct error last = {.text = ""};
	struct journal_entry entry;

	if (journal_recall(&world->journal, 0, &entry))
		describe_ended(world, &entry, &last);
	text_add(answer, "self %d %zu %" PRIu64 " %s\n", runtime_has_waiters(world->runtime),
		 count_pending(world), world->journal.ended - inquiry->ended_before, last.text);
	if (loop_has_responded(inquiry))
		text_add(answer, "loop responds\n");
}

static bool only_receives(const struct op *op)
{
	bool from_root =
		op->future.kind == TUTTI_KIND_BROADCAST || op->future.kind == TUTTI_KIND_SCATTER;

	return !op->drains || (from_root && op->plan.root != op->group->rank);
}

static void add_work(const struct op *op, bool blocks, struct text *answer)
{
	struct error line = {.text = ""};
	struct error_info awaited;
	const tutti_group *current = current_group(op->group->world);
	int64_t ms = MAX(loop_now(op_loop(op)) - op->posted_at, 0) / MILLISECOND;

	describe_pending(op, op->group->query, &awaited, &line);
	text_add(answer, "work %s\n", line.text);
	for (uint32_t i = 0; blocks && i < MIN(awaited.late_count, LATE_NAMED); i++) {
		int rank = context_rank_of(current->context, awaited.late[i].rank);

		if (rank < 0)
			continue;
		text_add(answer, "wait %d %d %" PRId64 " %d\n", rank,
			 awaited.late[i].how == LATE_NOT_CALLED, ms, only_receives(op));
		add_peer(current, rank, answer);
	}
}

/* Ranks an operation by how likely it is to block this rank; 0 is the most likely. A receive comes
 * last, because a program may leave one pending for as long as it runs. */
static int priority_of(const struct op *op)
{
	return op->future.waiters ? 0 : op->drains ? 1 : 2;
}

/* Only the operations with the best priority are reported as blocking this rank. */
static void add_all_work(const struct inquiry *inquiry, struct text *answer)
{
	int shown = 0;

	for (int priority = 0; priority <= 2; priority++) {
		bool blocks = shown == 0;

		LIST_EACH(at, &inquiry->world->runtime->pending) {
			const struct op *op = op_of(OWNER(at, tutti_future, link));

			if (op && was_pending_when_asked(op, inquiry) &&
			    priority_of(op) == priority && shown++ < WORK_SHOWN)
				add_work(op, blocks, answer);
		}
	}
}

static void add_status(const struct inquiry *inquiry, struct text *answer)
{
	const tutti_group *group = current_group(inquiry->world);

	text_add(answer, "group %" PRIu64 " %d %d %d\n", context_id(group->context), group->size,
		 group->rank, inquiry->world->net.dropped_out.cause != CAUSE_NONE);
	add_self(inquiry, answer);
	add_all_work(inquiry, answer);
	for (int rank = 0; rank < group->size; rank++)
		if (answer->length + PEER_LINE_BYTES < answer->size)
			add_peer(group, rank, answer);
}

static void dismiss(struct accepted *accepted)
{
	struct inquiry *inquiry = OWNER(accepted, struct inquiry, accepted);

	timer_stop(accepted->acceptor->loop, &inquiry->timer);
	watch_close(accepted->acceptor->loop, &inquiry->watch);
	acceptor_untrack(accepted);
	memory_free(inquiry);
}

static void reply(struct inquiry *inquiry, bool dump)
{
	struct text answer = {memory_alloc(ANSWER_BYTES), ANSWER_BYTES, 0};

	if (answer.data) {
		if (dump)
			dump_world(inquiry->world, &answer);
		else
			add_status(inquiry, &answer);
		send(inquiry->watch.fd, answer.data, MIN(answer.length, answer.size - 1),
		     MSG_NOSIGNAL | MSG_DONTWAIT);
	}
	memory_free(answer.data);
	dismiss(&inquiry->accepted);
}

/* A query that another rank has just started for the doctor is reused. */
static void start_query(tutti_group *group)
{
	if (!group->query)
		group->query = straggler_query(group->context, INQUIRY_SETTLE / 2);
}

static void start_queries(const struct inquiry *inquiry)
{
	struct world *world = inquiry->world;

	LIST_EACH(at, &world->groups)
		OWNER(at, tutti_group, link)->query = 0;
	start_query(current_group(world));
	LIST_EACH(at, &world->runtime->pending) {
		const struct op *op = op_of(OWNER(at, tutti_future, link));

		if (op && (op->call.sequence || op_is_agreement(op)) &&
		    was_pending_when_asked(op, inquiry))
			start_query(op->group);
	}
}

static bool all_have_answered(const struct world *world)
{
	uint64_t called;

	LIST_EACH(at, &world->groups) {
		const tutti_group *group = OWNER(at, tutti_group, link);

		for (int rank = 0; group->query && rank < group->size; rank++)
			if (presence_of(group, rank, &called) == SILENT)
				return false;
	}
	return true;
}

static void poll_answers(struct timer *timer)
{
	struct inquiry *inquiry = OWNER(timer, struct inquiry, timer);
	struct loop *loop = inquiry->world->net.loop;
	int64_t now = loop_now(loop);

	if (!inquiry->queried_at) {
		inquiry->queried_at = now;
		start_queries(inquiry);
	}
	if (now - inquiry->queried_at >= INQUIRY_QUERY_TIME ||
	    (all_have_answered(inquiry->world) && !loop_may_yet_respond(inquiry)))
		reply(inquiry, false);
	else
		timer_start(loop, timer, now + INQUIRY_POLL_PERIOD, poll_answers);
}

static bool is_of_another_version(const char *packet)
{
	const char *space = strchr(packet, ' '), *version = space ? space + 1 : "";

	return version[0] && !version[strspn(version, "0123456789")] &&
	       strcmp(version, STATUS_SERVER_VERSION) != 0;
}

static void on_packet(struct watch *watch, unsigned events)
{
	static const char refusal[] = "version " STATUS_SERVER_VERSION "\n";
	struct inquiry *inquiry = OWNER(watch, struct inquiry, watch);
	struct loop *loop = inquiry->world->net.loop;
	char packet[32] = "";

	(void)events;
	if (recv(watch->fd, packet, sizeof(packet) - 1, MSG_DONTWAIT) < 0 &&
	    (errno == EAGAIN || errno == EINTR))
		return;
	if (!inquiry->asked_at && strcmp(packet, QUESTION_DUMP) == 0) {
		reply(inquiry, true);
	} else if (!inquiry->asked_at && strcmp(packet, QUESTION_STATUS) == 0) {
		inquiry->asked_at = loop_now(loop);
		inquiry->ended_before = inquiry->world->journal.ended;
		inquiry->dispatches_before = embed_probe(inquiry->world->runtime);
		timer_stop(loop, &inquiry->accepted.expiry);
		timer_start(loop, &inquiry->timer, inquiry->asked_at + INQUIRY_SETTLE,
			    poll_answers);
	} else {
		if (is_of_another_version(packet))
			send(watch->fd, refusal, strlen(refusal), MSG_NOSIGNAL | MSG_DONTWAIT);
		dismiss(&inquiry->accepted);
	}
}

static void on_accept(struct acceptor *acceptor, int fd, int listener)
{
	struct inquiry *inquiry =
		socket_check_user(fd, NULL) ? NULL : memory_zalloc(1, sizeof(*inquiry));

	(void)listener;
	if (!inquiry || watch_start(acceptor->loop, &inquiry->watch, fd, POLLIN, on_packet)) {
		memory_free(inquiry);
		close(fd);
		return;
	}
	inquiry->world = OWNER(acceptor, struct status_server, acceptor)->world;
	acceptor_track(acceptor, &inquiry->accepted);
}

/* The socket's name identifies the rank to the doctor, even if the rank is stopped.
 * tools/doctor/find.c parses that name. */
int status_server_open(struct world *world)
{
	static const struct acceptor_class class = {on_accept, dismiss, .pause = ACCEPT_PAUSE,
						    .batch = 1};
	const struct net *net = &world->net;
	struct status_server *server = world->status_server = memory_zalloc(1, sizeof(*server));

	if (!server)
		return ENOMEM;
	server->world = world;
	acceptor_init(&server->acceptor, &class, net->loop, INQUIRIES_MAX);

	int fd = socket_unix(SOCK_SEQPACKET, true, "tutti-desk-%u-%" PRIu64 "-%d-%d-%d", geteuid(),
			     net_job(net), net->size, net->rank, getpid());
	int code = acceptor_add(&server->acceptor, fd);
	if (code || (code = acceptor_start(&server->acceptor)))
		status_server_close(world);
	return code;
}

void status_server_close(struct world *world)
{
	if (world->status_server)
		acceptor_close(&world->status_server->acceptor);
	memory_free(world->status_server);
	world->status_server = NULL;
}
