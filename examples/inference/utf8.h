/* Turns a stream of bytes into valid UTF-8. A token can end inside a character, and a model can
 * choose bytes that are no character at all, but JSON can carry neither. */
#ifndef UTF8_H
#define UTF8_H

#include <stdbool.h>
#include <stddef.h>

/* The start of a character whose end has not arrived. It starts as zero. */
struct utf8_stream {
	unsigned char held[4];
	size_t count;
};

#define UTF8_ROOM(bytes) (3 * ((bytes) + 1))

/* Writes the characters that `bytes` complete, with U+FFFD for each bad or cut one, and returns
 * their length. `out` has UTF8_ROOM(count) bytes. */
size_t utf8_feed(struct utf8_stream *stream, const char *bytes, size_t count, bool is_end,
		 char *out);

#endif
