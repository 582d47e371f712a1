/* The message exchanges that make up a negotiation. */
#include "gpu/nccl/exchange.h"

#include "gpu/nccl/negotiation.h"

static struct message message_for(const struct exchange *exchange, int distance, struct span data)
{
	struct op *op = exchange->work->op;
	int size = op->group->size;

	return (struct message){.call = &op->call,
				.waiter = &exchange->work->wake,
				.data = data,
				.key = op->call.sequence,
				.step = NEGOTIATION_STEP + exchange->steps,
				.rank = (op->group->rank + distance + size) % size,
				.signature = op->call.signature};
}

/* Posting a message can itself fail the call or make it concede, so this is checked each time. */
static bool still_negotiating(const struct exchange *exchange)
{
	const struct call *call = &exchange->work->op->call;

	return !call_failed(call) && call->signature.negotiation;
}

static void send_receive(const struct exchange *exchange, const struct message *sent,
			 const struct message *received)
{
	if (still_negotiating(exchange))
		transfer_send(sent);
	if (still_negotiating(exchange))
		transfer_receive(received);
}

static bool step_is_over(const struct exchange *exchange)
{
	return still_negotiating(exchange) && !exchange->work->wake.pending;
}

static void pass_on(struct exchange *exchange, void *data, size_t bytes)
{
	struct message sent = message_for(exchange, exchange->distance, span_of(data, bytes));
	struct message received =
		message_for(exchange, -exchange->distance, span_of(exchange->incoming, bytes));

	send_receive(exchange, &sent, &received);
	exchange->steps++;
}

/* Uses the dissemination pattern. That counts some ranks twice, which does not change an OR. */
co_result exchange_all(struct exchange *exchange, void *data, size_t bytes)
{
	struct op *op = exchange->work->op;

	CO_BEGIN(exchange);
	if (bytes && !(exchange->incoming = op_alloc(op, 1, bytes)))
		return CO_WAITING;
	for (exchange->distance = 1; exchange->distance < op->group->size;
	     exchange->distance *= 2) {
		pass_on(exchange, data, bytes);
		CO_AWAIT(exchange, step_is_over(exchange));
		for (size_t i = 0; i < bytes; i++)
			((unsigned char *)data)[i] |= exchange->incoming[i];
	}
	CO_END(exchange);
}

co_result exchange_pairs(struct exchange *exchange, const uint64_t *sent, const uint64_t *received)
{
	CO_BEGIN(exchange);
	for (int distance = 1; distance < exchange->work->op->group->size; distance++) {
		struct message to = message_for(exchange, distance, span_of(NULL, 0));
		struct message from = message_for(exchange, -distance, span_of(NULL, 0));

		to.signature.count = sent[to.rank];
		from.signature.count = received[from.rank];
		send_receive(exchange, &to, &from);
	}
	exchange->steps++;
	CO_AWAIT(exchange, step_is_over(exchange));
	CO_END(exchange);
}
