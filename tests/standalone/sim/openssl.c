/* The simulator runs the real OpenSSL. This file seeds its random numbers, so that a run can be
 * replayed, and frees the connections of a process that is killed. */
#define OPENSSL_SUPPRESS_DEPRECATED /* its successor would need a whole provider */
#include "tests/standalone/sim/sim.h"

#include <openssl/rand.h>
#include <openssl/ssl.h>

__typeof__(SSL_new) __real_SSL_new;
__typeof__(SSL_free) __real_SSL_free;

struct session {
	struct list link; /* in its process's `sessions` */
	SSL *ssl;
};

static uint64_t chance;

static int draw_bytes(unsigned char *bytes, int count)
{
	for (int i = 0; i < count; i++)
		bytes[i] = (unsigned char)draw(&chance, 256);
	return 1;
}

SIMULATED(SSL *, SSL_new, SSL_CTX *context)
{
	static const RAND_METHOD method = {.bytes = draw_bytes, .pseudorand = draw_bytes};
	struct session *session = sim_alloc(sizeof(*session));

	RAND_set_rand_method(&method);
	chance = sim.chance;
	session->ssl = __real_SSL_new(context);
	SSL_set_app_data(session->ssl, session);
	list_append(&sim.current->sessions, &session->link);
	return session->ssl;
}

SIMULATED(void, SSL_free, SSL *ssl)
{
	struct session *session = SSL_get_app_data(ssl);

	list_remove(&session->link);
	sim_free(session);
	__real_SSL_free(ssl);
}

void sessions_reclaim(struct process *process)
{
	LIST_EACH(at, &process->sessions)
		__wrap_SSL_free(OWNER(at, struct session, link)->ssl);
}
