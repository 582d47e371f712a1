/* Fuzzes the bytes that come through the TCP link while operations are pending. */
#include "tests/fuzz/puppets.h"

static void speak(struct stage *stage, int rank, const struct input *input)
{
	if (input->move.action == MOVE_SAY)
		say(stage->puppets[rank].socket, input, stage->net->loop);
}

static void take_output(struct stage *stage, int rank)
{
	discard_input(stage->puppets[rank].socket);
}

void play(struct input *input)
{
	stage_play(input, TUTTI_TRANSPORT_TCP, speak, take_output);
}
