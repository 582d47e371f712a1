/* The rules of admission, and the exchange that hands over the job's secret. */
#include "net/secret/secret.h"

#include "net/secret/key_file.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define SAME_TOKEN \
	"run 'export TUTTI_TOKEN=$(openssl rand -hex 32)' once, and give every rank that value"

enum purpose {
	PURPOSE_REQUEST,
	PURPOSE_MASK,
	PURPOSE_REPLY
};

/* What is signed. It has no padding. */
struct transcript {
	uint32_t purpose;
	uint8_t client_nonce[SECRET_NONCE_SIZE], server_nonce[SECRET_NONCE_SIZE];
	uint8_t request[offsetof(struct secret_request, id_proof)];
	uint8_t masked_secret[SECRET_SIZE];
};

/* `reply` is NULL unless the purpose is PURPOSE_REPLY. */
static struct transcript transcript_of(const struct secret_exchange *exchange, enum purpose purpose,
				       const struct secret_reply *reply)
{
	struct transcript transcript = {.purpose = purpose};

	memcpy(transcript.client_nonce, exchange->client_nonce, SECRET_NONCE_SIZE);
	memcpy(transcript.server_nonce, exchange->server_nonce, SECRET_NONCE_SIZE);
	memcpy(transcript.request, &exchange->request, sizeof(transcript.request));
	if (reply)
		memcpy(transcript.masked_secret, reply->masked_secret, SECRET_SIZE);
	return transcript;
}

static void sign(struct secret_exchange *exchange, struct auth_key key, enum purpose purpose,
		 const struct secret_reply *reply, uint8_t proof[AUTH_PROOF_SIZE])
{
	struct transcript transcript = transcript_of(exchange, purpose, reply);

	exchange->failed |= !auth_sign(&key, &transcript, sizeof(transcript), proof);
}

/* Checks a proof of the reply, or of the request if `reply` is NULL. */
static bool proves(struct secret_exchange *exchange, struct auth_key key,
		   const struct secret_reply *reply, const uint8_t proof[AUTH_PROOF_SIZE])
{
	struct transcript transcript =
		transcript_of(exchange, reply ? PURPOSE_REPLY : PURPOSE_REQUEST, reply);
	int code = auth_check(&key, &transcript, sizeof(transcript), proof);

	exchange->failed |= code == ENOMEM;
	return code == 0;
}

/* Combines the unique id, the job's name, and the user's token or key file. */
static struct auth_key derive_key(const struct credentials *own, enum user_key user_key)
{
	const char *job = own->job ? own->job : "";
	struct auth_key key = auth_derive(&own->id_key, job, strlen(job));

	if (user_key == USER_KEY_NONE || key.invalid)
		return key;
	return auth_derive(user_key == USER_KEY_TOKEN ? &own->token : &own->key_file, key.block,
			   sizeof(key.block));
}

/* Masks and unmasks. A mask is used once, because both nonces go into it. */
static void apply_mask(struct secret_exchange *exchange, struct auth_key key,
		       const uint8_t in[SECRET_SIZE], uint8_t out[SECRET_SIZE])
{
	sign(exchange, key, PURPOSE_MASK, NULL, out);
	for (size_t i = 0; i < SECRET_SIZE && !exchange->failed; i++)
		out[i] ^= in[i];
}

static bool load_key_file(struct credentials *own)
{
	if (!own->has_key_file && !own->key_file_error.status)
		own->has_key_file = key_file_read(&own->key_file, &own->key_file_error) == TUTTI_OK;
	return own->has_key_file;
}

/* Whether a peer needs neither a token nor the key file. */
static bool is_trusted_without_key(const struct credentials *own, enum socket_owner peer)
{
	return peer == OWNER_SAME_USER ||
	       (peer != OWNER_OTHER_USER && own->secrecy == ID_PRIVATE) ||
	       (peer == OWNER_REMOTE && own->secrecy == ID_PUBLIC);
}

static enum user_key choose_user_key(struct credentials *own, enum socket_owner server)
{
	if (own->has_token)
		return USER_KEY_TOKEN;
	if (server == OWNER_SAME_USER || server == OWNER_OTHER_USER || own->secrecy == ID_PRIVATE)
		return USER_KEY_NONE;
	return load_key_file(own) ? USER_KEY_FILE : USER_KEY_NONE;
}

void credentials_init(struct credentials *credentials, const struct settings *settings,
		      enum id_secrecy secrecy)
{
	/* If the job seems to be on this host, a public unique id must not admit another host. */
	if (secrecy == ID_PUBLIC && settings->launched_here)
		secrecy = ID_NONE;
	*credentials = (struct credentials){
		.has_token = settings->token[0],
		.job = settings->job,
		.secrecy = secrecy,
		.encrypts = settings->encrypt == TUTTI_ENCRYPT_ON,
		.rank = settings->rank,
		.size = settings->size,
	};
	auth_key_init(&credentials->token, settings->token, strlen(settings->token));
}

int secret_identify_peer(const struct credentials *own, int fd, struct secret_exchange *exchange)
{
	exchange->peer = OWNER_UNKNOWN;
	return own->has_token ? 0 : socket_owner(fd, &exchange->peer);
}

void secret_ask(struct credentials *own, struct secret_exchange *exchange)
{
	struct secret_request *request = &exchange->request;

	*request = (struct secret_request){.rank = own->rank,
					   .size = own->size,
					   .uid = geteuid(),
					   .user_key = choose_user_key(own, exchange->peer),
					   .encrypts = own->encrypts,
					   .starts_tls = own->encrypts && !exchange->is_local};
	sign(exchange, own->id_key, PURPOSE_REQUEST, NULL, request->id_proof);
	sign(exchange, derive_key(own, USER_KEY_NONE), PURPOSE_REQUEST, NULL, request->job_proof);
	sign(exchange, derive_key(own, request->user_key), PURPOSE_REQUEST, NULL,
	     request->user_proof);
}

static enum refusal check_without_token(struct credentials *own, struct secret_exchange *exchange,
					uint32_t *user_key)
{
	const struct secret_request *request = &exchange->request;

	if (exchange->peer == OWNER_OTHER_USER)
		return REFUSAL_OTHER_USER;
	if (request->user_key == USER_KEY_TOKEN)
		return REFUSAL_SERVER_LACKS_TOKEN;
	if (request->user_key == USER_KEY_FILE && load_key_file(own) &&
	    proves(exchange, derive_key(own, USER_KEY_FILE), NULL, request->user_proof)) {
		*user_key = USER_KEY_FILE;
		return REFUSAL_NONE;
	}
	if (!is_trusted_without_key(own, exchange->peer))
		return REFUSAL_OTHER_KEY_FILE;

	/* Two users who have chosen the same public store by mistake must not be mixed. */
	bool only_id = exchange->peer == OWNER_REMOTE && own->secrecy == ID_PUBLIC;
	return only_id && request->uid != geteuid() ? REFUSAL_OTHER_USER : REFUSAL_NONE;
}

static enum refusal check_request(struct credentials *own, struct secret_exchange *exchange,
				  uint32_t *user_key)
{
	if (!proves(exchange, own->id_key, NULL, exchange->request.id_proof))
		return REFUSAL_OTHER_ID;
	if (!proves(exchange, derive_key(own, USER_KEY_NONE), NULL, exchange->request.job_proof))
		return REFUSAL_OTHER_JOB;
	if (!own->has_token)
		return check_without_token(own, exchange, user_key);
	*user_key = USER_KEY_TOKEN;
	if (exchange->request.user_key != USER_KEY_TOKEN)
		return REFUSAL_CLIENT_LACKS_TOKEN;
	return proves(exchange, derive_key(own, USER_KEY_TOKEN), NULL, exchange->request.user_proof)
		       ? REFUSAL_NONE
		       : REFUSAL_OTHER_TOKEN;
}

void secret_answer(struct credentials *own, struct secret_exchange *exchange,
		   const uint8_t secret[SECRET_SIZE], struct secret_reply *reply)
{
	uint32_t user_key = USER_KEY_NONE;

	*reply = (struct secret_reply){.refusal = check_request(own, exchange, &user_key)};
	if (!reply->refusal && exchange->request.encrypts != own->encrypts)
		reply->refusal = REFUSAL_OTHER_ENCRYPTION;
	if (reply->refusal)
		return;

	struct auth_key key = derive_key(own, user_key);
	reply->user_key = user_key;
	apply_mask(exchange, key, secret, reply->masked_secret);
	sign(exchange, key, PURPOSE_REPLY, reply, reply->proof);
}

enum refusal secret_receive(const struct credentials *own, struct secret_exchange *exchange,
			    const struct secret_reply *reply, struct auth_key *secret)
{
	enum refusal unproven = own->has_token ? REFUSAL_OTHER_TOKEN : REFUSAL_OTHER_KEY_FILE;
	uint8_t bytes[SECRET_SIZE];

	if (reply->refusal)
		return reply->refusal > REFUSAL_OTHER_ENCRYPTION ? unproven : reply->refusal;
	if (exchange->peer == OWNER_OTHER_USER)
		return REFUSAL_OTHER_USER;
	if (reply->user_key == USER_KEY_NONE
		    ? own->has_token || !is_trusted_without_key(own, exchange->peer)
		    : reply->user_key != exchange->request.user_key)
		return unproven;

	struct auth_key key = derive_key(own, reply->user_key);
	apply_mask(exchange, key, reply->masked_secret, bytes);
	if (!proves(exchange, key, reply, reply->proof) || exchange->failed)
		return unproven;
	auth_key_init(secret, bytes, sizeof(bytes));
	return REFUSAL_NONE;
}

void secret_explain(const struct credentials *own, enum refusal refusal, struct error *error)
{
	if (refusal == REFUSAL_OTHER_ID || refusal == REFUSAL_OTHER_JOB) {
		error_append(
			error,
			" belongs to another job (this one is named '%s'); give each job its own "
			"MASTER_PORT, or give all ranks of one job the same TUTTI_JOB",
			own->job ? own->job : "");
	} else if (refusal == REFUSAL_OTHER_USER) {
		error_append(error,
			     " belongs to another user; give each job its own MASTER_PORT, or "
			     "to join two users in one job, " SAME_TOKEN);
	} else if (refusal == REFUSAL_OTHER_TOKEN) {
		error_append(error, " has another token; give all ranks the same TUTTI_TOKEN, and "
				    "each job its own MASTER_PORT");
	} else if (refusal == REFUSAL_OTHER_ENCRYPTION) {
		error_append(
			error,
			" has TUTTI_ENCRYPT=%s, and this process has it %s; give all ranks the "
			"same value, which mpirun passes on only with '-x TUTTI_ENCRYPT'",
			own->encrypts ? "off" : "on", own->encrypts ? "on" : "off");
	} else if (refusal != REFUSAL_OTHER_KEY_FILE) {
		error_append(
			error,
			" has %s; give all ranks the same TUTTI_TOKEN, which mpirun passes on only "
			"with '-x TUTTI_TOKEN'",
			own->has_token ? "no token, and this process has one"
				       : "a token, and this process has none");
	} else if (own->key_file_error.status) {
		error_append(error, " shares no secret with this process: %s; " SAME_TOKEN,
			     own->key_file_error.text);
	} else {
		error_append(error,
			     " shares no secret with this process: its host does not have the "
			     "same key file, ~/.tutti/key; copy that file, or " SAME_TOKEN);
	}
}
