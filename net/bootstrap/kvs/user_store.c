/* The KVS in a tutti_store: the user's, or the file that the URL names. A job has one key there,
 * which each new rank 0 overwrites. */
#include "net/bootstrap/kvs/kvs.h"

#include <stdio.h>
#include <string.h>
#include <tutti/store.h>

#define KEY_PREFIX "tutti/"

struct user_store {
	struct kvs kvs;
	tutti_store *store;
	char key[sizeof(KEY_PREFIX) + JOB_NAME_SIZE];
};

static void report(struct kvs *kvs, tutti_status status)
{
	if (status != TUTTI_OK)
		error_set(&kvs->error, status, "init failed: %s", tutti_last_error());
	kvs_report(kvs);
}

/* A value that is too long for a unique id counts as missing. */
static void read_id(struct timer *timer)
{
	struct user_store *user = OWNER(timer, struct user_store, kvs.pause);
	char text[TUTTI_STORE_VALUE_MAX];
	size_t size = 0;
	tutti_status status = tutti_store_get(user->store, user->key, text, sizeof(text), &size);

	kvs_set_text(&user->kvs, text, status == TUTTI_OK ? size : 0);
	report(&user->kvs, status);
	kvs_read_later(&user->kvs, read_id);
}

static tutti_status open_file(struct user_store *user)
{
	const struct settings *settings = user->kvs.settings;
	char url[sizeof("file://") + sizeof(settings->path)];

	(void)snprintf(url, sizeof(url), "file://%s", settings->path);
	return tutti_store_open(TUTTI_STORE_CONFIG(.url = url, .timeout_ms = settings->timeout_ms),
				&user->store);
}

static void open_store(struct kvs *kvs)
{
	struct user_store *user = OWNER(kvs, struct user_store, kvs);

	(void)snprintf(user->key, sizeof(user->key), KEY_PREFIX "%s", kvs->settings->job);
	user->store = kvs->settings->store;

	tutti_status status = user->store ? TUTTI_OK : open_file(user);
	if (status != TUTTI_OK)
		report(kvs, status);
	else if (kvs->is_root)
		report(kvs, tutti_store_set(user->store, user->key, kvs->text, strlen(kvs->text)));
	else
		read_id(&kvs->pause);
	if (status == TUTTI_OK && kvs->is_root && settings_are_elastic(kvs->settings))
		kvs_read_later(kvs, read_id);
}

static void close_store(struct kvs *kvs)
{
	if (!kvs->settings->store)
		tutti_store_close(OWNER(kvs, struct user_store, kvs)->store);
}

static void explain_store(const struct kvs *kvs, struct error *error)
{
	error_append(error, "rank 0 has left no address under '%s' in %s",
		     ((const struct user_store *)kvs)->key,
		     kvs->settings->store ? "the store" : kvs->settings->path);
	error_append(error, "; ranks from different launchers need the same TUTTI_JOB");
}

const struct kvs_class kvs_user_store = {sizeof(struct user_store), ID_PUBLIC,
					 .may_be_stale = true,      .open = open_store,
					 .close = close_store,      .explain = explain_store};
