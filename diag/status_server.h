/* The status server: a Unix socket at which `tutti doctor` asks a rank about itself. An enquiry is
 * one packet with a question, and one with the answer. Only the rank's own user may ask.
 *
 * A doctor may be of any release, so the socket's name never changes, and a question is always a
 * word, a space and STATUS SERVER_VERSION. One of another version gets the line "version" with
 * ours. */
#ifndef DIAG_STATUS_SERVER_H
#define DIAG_STATUS_SERVER_H

#include "net/net.h"

#define STATUS_SERVER_VERSION "1" /* tools/doctor/doctor.h has it too */

enum {
	ANSWER_BYTES = 128 * 1024 /* at most */
};

enum question {
	QUESTION_NONE, /* so far */
	QUESTION_STANDING,
	QUESTION_DUMP,
	QUESTIONS
};

struct inquiry {
	struct status_server *status_server;
	struct list link;
	struct watch watch;
	enum question question;
	int64_t asked_at;
	/* The owner's, once the question has come. The timer stops if the enquirer leaves. */
	struct timer timer;
	int64_t queried_at;
	uint64_t ended_before;
};

/* All zero is a closed status server. */
struct status_server {
	struct net *net;
	void (*asked)(struct inquiry *);
	int fd;
	struct watch watch;
	struct timer pause;
	struct list inquiries; /* oldest first */
	size_t count;
};

/* For a net that has joined. Returns 0 or an errno. */
int status_server_open(struct status_server *status_server, struct net *net,
		       void (*asked)(struct inquiry *));
void status_server_close(struct status_server *status_server);

/* Ends the enquiry. Without `answer` the enquirer gets none. */
void status_server_answer(struct inquiry *inquiry, const char *answer, size_t bytes);

#endif
