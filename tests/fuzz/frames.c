/* Fuzzes the bytes that come through the TCP link while operations are pending. */
#include "tests/fuzz/puppets.h"

static void speak(struct fixture *fixture, int rank, const struct input *input)
{
	if (input->move.action == MOVE_SAY)
		say(fixture->puppets[rank].socket, input, fixture->net->loop);
}

static void take_output(struct fixture *fixture, int rank)
{
	discard_input(fixture->puppets[rank].socket);
}

void play(struct input *input)
{
	fixture_play(input, TUTTI_TRANSPORT_TCP, speak, take_output);
}
