/* The job's secret, and who is given it.
 *
 * The secret is 32 random bytes that rank 0 draws for each job. It alone authenticates the links. A
 * process gets it from rank 0 in one exchange, in which both prove their credentials. If either
 * side has a token, both need the same token. Otherwise, within one host, the kernel must say that
 * both belong to one user. Otherwise both need the same key file, or the random number in rank 0's
 * unique id.
 *
 * Both always need the same job name and, if there is one, the same unique id. The secret travels
 * masked with a key that is derived from the strongest credential that the two share. */
#ifndef NET_SECRET_SECRET_H
#define NET_SECRET_SECRET_H

#include "net/secret/auth.h"
#include "net/secret/socket_owner.h"
#include "runtime/config/settings.h"

enum {
	SECRET_SIZE = AUTH_PROOF_SIZE,
	SECRET_NONCE_SIZE = 16
};

/* Who can read the channel that has carried rank 0's unique id. */
enum id_secrecy {
	ID_NONE,   /* there is no id, or knowing it proves nothing */
	ID_PUBLIC, /* other users may be able to, as with PyTorch's TCP store */
	ID_PRIVATE /* only the job's processes can, as with PMIx */
};

/* What a process can prove. All zero is a process with no token, job name or unique id. */
struct credentials {
	bool has_token;
	struct auth_key token;
	const char *job; /* its name, or NULL */
	enum id_secrecy secrecy;
	struct auth_key id_key; /* made from the random number in the unique id */
	bool encrypts;          /* TUTTI_ENCRYPT is on */
	int32_t rank, size;     /* what it will claim, for rank 0's messages */

	/* The key file is read only when a peer is not on this host. */
	bool has_key_file;
	struct auth_key key_file;
	struct error key_file_error;
};

/* The credential that only the user has. */
enum user_key {
	USER_KEY_NONE,
	USER_KEY_TOKEN,
	USER_KEY_FILE
};

/* The client's message. It has a proof for each credential, so that a refusal can name its cause.
 */
struct secret_request {
	int32_t rank, size;
	uint32_t uid;       /* unverified, so it guards only against mistakes */
	uint16_t user_key;  /* an enum user_key */
	uint8_t encrypts;   /* the setting, which both sides must share */
	uint8_t starts_tls; /* after the reply, with the secret that it brings */
	uint8_t id_proof[AUTH_PROOF_SIZE], job_proof[AUTH_PROOF_SIZE];
	uint8_t user_proof[AUTH_PROOF_SIZE];
};

enum refusal {
	REFUSAL_NONE,
	REFUSAL_OTHER_ID,
	REFUSAL_OTHER_JOB,
	REFUSAL_OTHER_USER,
	REFUSAL_OTHER_TOKEN,
	REFUSAL_CLIENT_LACKS_TOKEN,
	REFUSAL_SERVER_LACKS_TOKEN,
	REFUSAL_OTHER_KEY_FILE,
	REFUSAL_OTHER_ENCRYPTION
};

/* The server's answer. After a refusal the rest is zeros, which helps nobody to guess a key. */
struct secret_reply {
	uint32_t refusal;
	uint32_t user_key; /* the one that masks and signs it */
	uint8_t masked_secret[SECRET_SIZE], proof[AUTH_PROOF_SIZE];
};

/* One side's state during the exchange. Its owner fills in the nonces, which are fresh. */
struct secret_exchange {
	uint8_t client_nonce[SECRET_NONCE_SIZE], server_nonce[SECRET_NONCE_SIZE];
	struct secret_request request;
	bool is_local;          /* the other side is on this host */
	enum socket_owner peer; /* looked up only without a token */
	bool failed; /* libcrypto has failed, so the owner must hang up and ignore the results */
};

/* `credentials` keeps a pointer into `settings`. */
void credentials_init(struct credentials *credentials, const struct settings *settings,
		      enum id_secrecy secrecy);

/* Each side begins by finding out who is at the other end of `fd`. Returns 0 or an errno. */
int secret_identify_peer(const struct credentials *own, int fd, struct secret_exchange *exchange);

/* The client's first step fills in the request. */
void secret_ask(struct credentials *own, struct secret_exchange *exchange);

/* The server's step judges the request, and fills in the reply. */
void secret_answer(struct credentials *own, struct secret_exchange *exchange,
		   const uint8_t secret[SECRET_SIZE], struct secret_reply *reply);

/* The client's last step judges the server, and fills in `secret` unless either side refuses. */
enum refusal secret_receive(const struct credentials *own, struct secret_exchange *exchange,
			    const struct secret_reply *reply, struct auth_key *secret);

/* Appends the cause and its cure to an error that ends with the name of the other side. */
void secret_explain(const struct credentials *own, enum refusal refusal, struct error *error);

#endif
