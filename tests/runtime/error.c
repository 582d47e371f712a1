/* Error messages. */
#include "runtime/base/error.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <pthread.h>
#include <string.h>

TestSuite(error_text, .timeout = 60);

static struct error error;

Test(error_text, holds_a_status_and_a_sentence_that_can_grow)
{
	cr_assert_eq(error_set(&error, TUTTI_TIMEOUT, "rank %d is late", 3), TUTTI_TIMEOUT);
	error_append(&error, " by %s", "far");
	cr_assert_eq(error.status, TUTTI_TIMEOUT);
	cr_assert_str_eq(error.text, "rank 3 is late by far");
}

Test(error_text, can_quote_its_own_old_text)
{
	error_set(&error, TUTTI_SYSTEM, "the cause");
	error_set(&error, TUTTI_ABORTED, "it ended: %s", error.text);
	cr_assert_str_eq(error.text, "it ended: the cause");
}

Test(error_text, loses_control_characters_and_keeps_utf8)
{
	error_set(&error, TUTTI_INVALID, "%s", "a\nb\033[0m\177 caf\303\251");
	error_append(&error, "%s", "\r%s");
	cr_assert_str_eq(error.text, "a?b?[0m? caf\303\251?%s");
}

Test(error_text, is_cut_at_its_limit)
{
	error_set(&error, TUTTI_INVALID, "%*d", 3 * ERROR_TEXT_SIZE, 1);
	error_append(&error, "more");
	cr_assert_eq(strnlen(error.text, sizeof(error.text)), ERROR_TEXT_SIZE - 1);
}

Test(error_text, explains_an_errno)
{
	cr_assert_eq(error_system(&error, EPIPE, "cannot %s", "send"), TUTTI_SYSTEM);
	cr_assert_str_eq(error.text, "cannot send: Broken pipe");
	cr_assert_eq(error_system(&error, ENOMEM, "cannot map"), TUTTI_NO_MEMORY);
}

static void *fail_elsewhere(void *started_empty)
{
	*(bool *)started_empty = tutti_last_error()[0] == '\0';
	error_set(error_last(), TUTTI_SYSTEM, "theirs");
	return NULL;
}

Test(error_text, each_thread_has_its_own_last_error)
{
	bool started_empty = false;
	pthread_t thread;

	error_set(error_last(), TUTTI_INVALID, "mine");
	cr_assert_eq(pthread_create(&thread, NULL, fail_elsewhere, &started_empty), 0);
	pthread_join(thread, NULL);
	cr_assert(started_empty);
	cr_assert_str_eq(tutti_last_error(), "mine");
}

Test(error_text, names_every_status_and_no_other_number)
{
	cr_assert_str_eq(tutti_status_name(TUTTI_OK), "ok");
	cr_assert_str_eq(tutti_status_name(TUTTI_TIMEOUT), "timeout");
	cr_assert_str_eq(tutti_status_name(TUTTI_SYSTEM), "system");
	cr_assert_str_eq(tutti_status_name(TUTTI_SYSTEM + 1), "unknown");
	cr_assert_str_eq(tutti_status_name((tutti_status)-1), "unknown");
}
