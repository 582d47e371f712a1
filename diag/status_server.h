/* The status server: a Unix socket at which `tutti doctor` asks a rank about itself. An inquiry is
 * one packet with a question, and one with the answer. Only the rank's own user may ask.
 *
 * The doctor may be from any release, so the socket's name never changes, and a question is always
 * a word, a space and STATUS_SERVER_VERSION. A question of another version is answered with the
 * word "version" and this release's number. */
#ifndef DIAG_STATUS_SERVER_H
#define DIAG_STATUS_SERVER_H

#include "net/net.h"
#include "net/socket/acceptor.h"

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
	struct accepted accepted;
	struct watch watch;
	enum question question;
	int64_t asked_at;
	/* For the owner, once the question has come. The timer stops if the client leaves. */
	struct timer timer;
	int64_t queried_at;
	uint64_t ended_before;
};

struct status_server {
	struct net *net;
	void (*asked)(struct inquiry *);
	struct acceptor acceptor;
};

/* For a net that has joined. Returns 0 or an errno. The server may be closed in either case. */
int status_server_open(struct status_server *server, struct net *net,
		       void (*asked)(struct inquiry *));
void status_server_close(struct status_server *server);

/* Ends the inquiry. If `answer` is NULL, the client gets no reply. */
void status_server_answer(struct inquiry *inquiry, const char *answer, size_t bytes);

#endif
