/* Carries a large message from device to device, after the host has matched it. net/p2p/bypass.h
 * has the protocol. The message is posted as a staged one, and goes on as such if anything here
 * fails. */
#ifndef GPU_BYPASS_BYPASS_H
#define GPU_BYPASS_BYPASS_H

#include "gpu/device_op.h"

struct bypass {
	struct device_op *work;
	struct pace *pace;
	struct span buffer;
	bool sends;

	bool awaits_streams; /* `streams` has been set up */
	struct waiter streams;
	bool has_broadcast;               /* it has been started, and may have ended */
	struct future_listener broadcast; /* its future is NULL unless it is pending */
};

/* Marks the pace if the message may bypass the link. Call it before the message is posted. */
void bypass_init(struct bypass *bypass, struct device_op *work, struct pace *pace,
		 const struct message *message);

/* Takes the next steps. Call it from the pace's task, unless the operation has failed. */
void bypass_advance(struct bypass *bypass);

/* Whether a broadcast may still use the buffer. */
static inline bool bypass_is_busy(const struct bypass *bypass)
{
	return bypass->broadcast.future;
}

/* Call it when the operation has ended. */
void bypass_stop(struct bypass *bypass);

#endif
