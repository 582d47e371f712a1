/* Appends formatted text and JSON strings to a buffer. */
#include "runtime/base/text.h"

#include <stdio.h>

void text_add(struct text *text, const char *format, ...)
{
	size_t room = text->length < text->size ? text->size - text->length : 0;
	va_list args;

	va_start(args, format);
	int length = vsnprintf(room ? text->data + text->length : NULL, room, format, args);
	va_end(args);
	if (length > 0)
		text->length += (size_t)length;
}

/* The length of the first UTF-8 character, or 0 if it is invalid or JSON needs it escaped. */
static int plain_length(const unsigned char *at)
{
	static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000}; /* by length */

	if (*at < 0x80)
		return *at >= ' ' && *at != '"' && *at != '\\';
	if (*at < 0xc0 || *at >= 0xf8)
		return 0;

	int length = *at < 0xe0 ? 2 : *at < 0xf0 ? 3 : 4;
	uint32_t code = *at & (0x7fU >> length);
	for (int i = 1; i < length; i++) {
		if ((at[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (at[i] & 0x3f);
	}

	bool surrogate = code >= 0xd800 && code <= 0xdfff;
	return code < smallest[length] || code > 0x10ffff || surrogate ? 0 : length;
}

void text_add_json(struct text *text, const char *string)
{
	const unsigned char *at = (const unsigned char *)string;

	text_add(text, "\"");
	for (;; at++) {
		int run = 0;

		for (int length; (length = plain_length(at + run));)
			run += length;
		text_add(text, "%.*s", run, (const char *)at);
		at += run;
		if (!*at)
			break;
		if (*at < ' ')
			text_add(text, "\\u%04x", *at);
		else if (*at < 0x80)
			text_add(text, "\\%c", *at);
		else
			text_add(text, "\xef\xbf\xbd");
	}
	text_add(text, "\"");
}
