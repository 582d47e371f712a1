/* Fuzzes the bytes that come through the TCP link while operations are pending, and the places from
 * which the link resumes. */
#include "tests/fuzz/puppets.h"

/* A move holds a frame. This sends the rest of its header, which is right in the usual manner. */
static void begin_header(int fd, const struct tcp_link *link, const struct move *move)
{
	struct tcp_header header = {.received = link->sent - MIN(move->cancelled, link->sent),
				    .position = (uint32_t)link->received};
	size_t size = offsetof(struct tcp_header, frame);

	((uint8_t *)&header)[move->manner % size] ^= move->manner >> 8;
	send(fd, &header, size, MSG_NOSIGNAL);
}

static void resume(struct puppet *puppet, struct tcp_link *link, const struct move *move)
{
	struct resumption theirs = {.received = link->queue.end - move->cancelled,
				    .accepted = link->received + move->manner,
				    .session = link->session + 1,
				    .liveness = 1};

	if (!tcp_can_resume(link, &theirs))
		return;
	hang_up(&puppet->socket);
	puppet_resume(puppet, link, &theirs);
	peer_resume(link->link.peer);
}

static void speak(struct fixture *fixture, int rank, const struct input *input)
{
	struct puppet *puppet = &fixture->puppets[rank];
	struct tcp_link *link = tcp_link_of(fixture->net->peers[rank]->link);

	if (!link || input->move.action != MOVE_SAY)
		return;
	if (link->state == TCP_DOWN)
		resume(puppet, link, &input->move);
	if (!link->in_frame)
		begin_header(puppet->socket, link, &input->move);
	say(puppet->socket, input, fixture->net->loop);
}

static void take_output(struct fixture *fixture, int rank)
{
	discard_input(fixture->puppets[rank].socket);
}

void play(struct input *input)
{
	fixture_play(input, TUTTI_TRANSPORT_TCP, speak, take_output);
}
