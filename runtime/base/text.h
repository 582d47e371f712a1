/* Builds text in a buffer of fixed size. Like snprintf, it truncates and counts the full length. */
#ifndef RUNTIME_BASE_TEXT_H
#define RUNTIME_BASE_TEXT_H

#include "runtime/base/error.h"

struct text {
	char *data; /* terminated once anything has been added, unless `size` is 0 */
	size_t size;
	size_t length; /* of all that was added, whether or not it has fitted */
};

void text_add(struct text *text, const char *format, ...) PRINTF(2, 3);

/* Adds a JSON string, with its quotes. A byte that is not part of valid UTF-8 becomes U+FFFD. */
void text_add_json(struct text *text, const char *string);

/* Replaces each control character, and each byte that is not part of valid UTF-8, with '?'. */
void text_make_printable(char *string);

/* Copies up to `length` bytes of a string into `size` bytes, and terminates the copy. If the string
 * does not fit, it is cut between two UTF-8 characters. */
void text_copy(char *to, size_t size, const char *from, size_t length);

#endif
