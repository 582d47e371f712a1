/* The desk: a Unix socket at which `tutti doctor` asks a rank about itself. An enquiry is one
 * packet with a question, and one with the answer. Only the rank's own user may ask.
 *
 * A doctor may be of any release, so the socket's name never changes, and a question is always a
 * word, a space and DESK_VERSION. One of another version gets the line "version" with ours. */
#ifndef NET_DESK_H
#define NET_DESK_H

#include "net/net.h"

#define DESK_VERSION "1" /* tools/doctor/doctor.h has it too */

enum {
	ANSWER_BYTES = 128 * 1024 /* at most */
};

enum question {
	QUESTION_NONE, /* so far */
	QUESTION_STANDING,
	QUESTION_DUMP,
	QUESTIONS
};

struct enquiry {
	struct desk *desk;
	struct list link;
	struct watch watch;
	enum question question;
	int64_t asked_at;
	/* The owner's, once the question has come. The timer stops if the enquirer leaves. */
	struct timer timer;
	int64_t rolled_at;
	uint64_t ended_before;
};

/* All zero is a closed desk. */
struct desk {
	struct net *net;
	void (*asked)(struct enquiry *);
	int fd;
	struct watch watch;
	struct timer pause;
	struct list enquiries; /* oldest first */
	size_t count;
};

/* For a net that has joined. Returns 0 or an errno. */
int desk_open(struct desk *desk, struct net *net, void (*asked)(struct enquiry *));
void desk_close(struct desk *desk);

/* Ends the enquiry. Without `answer` the enquirer gets none. */
void desk_answer(struct enquiry *enquiry, const char *answer, size_t bytes);

#endif
