/* Appends formatted text and JSON strings to a buffer. */
#include "runtime/base/text.h"

#include <openssl/asn1.h>
#include <stdio.h>
#include <string.h>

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
	unsigned long code;

	if (*at < 0x80)
		return *at >= ' ' && *at != '"' && *at != '\\';

	int length = UTF8_getc(at, (int)strnlen((const char *)at, 4), &code);
	return length < 0 || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff) ? 0 : length;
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

void text_make_printable(char *string)
{
	for (unsigned char *at = (unsigned char *)string; *at;) {
		int length = *at < 0x80 ? *at >= ' ' && *at != 0x7f : plain_length(at);

		if (!length)
			*at++ = '?';
		at += length;
	}
}

void text_copy(char *to, size_t size, const char *from, size_t length)
{
	length = length ? strnlen(from, length) : 0;
	if (length >= size)
		for (length = size - 1; length && ((unsigned char)from[length] & 0xc0) == 0x80;)
			length--;
	if (length)
		memcpy(to, from, length);
	to[length] = '\0';
}
