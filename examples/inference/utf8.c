/* Follows the table of well-formed byte sequences in the Unicode standard. */
#include "utf8.h"

#include <string.h>

static const char replacement[3] = {'\xef', '\xbf', '\xbd'};

/* Returns 0 for a byte that cannot start a character. */
static size_t character_length(unsigned char lead)
{
	return lead < 0x80   ? 1
	       : lead < 0xc2 ? 0
	       : lead < 0xe0 ? 2
	       : lead < 0xf0 ? 3
	       : lead < 0xf5 ? 4
			     : 0;
}

/* The second byte's range excludes overlong forms, surrogates and what is beyond U+10FFFF. */
static bool continues(const struct utf8_stream *stream, unsigned char byte)
{
	unsigned char lead = stream->count == 1 ? stream->held[0] : 0;
	unsigned char least = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
	unsigned char most = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;

	return byte >= least && byte <= most;
}

/* Writes out what is held, and returns the length. */
static size_t flush(struct utf8_stream *stream, char *out)
{
	bool whole = stream->count == character_length(stream->held[0]);
	size_t length = whole ? stream->count : sizeof(replacement);

	memcpy(out, whole ? (const char *)stream->held : replacement, length);
	stream->count = 0;
	return length;
}

size_t utf8_feed(struct utf8_stream *stream, const char *bytes, size_t count, bool is_end,
		 char *out)
{
	size_t length = 0;

	for (size_t i = 0; i < count; i++) {
		if (stream->count > 0 && !continues(stream, bytes[i]))
			length += flush(stream, out + length);
		stream->held[stream->count++] = bytes[i];
		if (stream->count >= character_length(stream->held[0]))
			length += flush(stream, out + length);
	}
	if (is_end && stream->count > 0)
		length += flush(stream, out + length);
	return length;
}
