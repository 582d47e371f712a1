/* Quoting for JSON. */
#include "runtime/base/text.h"

#include "runtime/base/list.h"

#include <criterion/criterion.h>

#define BAD "\xef\xbf\xbd"

TestSuite(text, .timeout = 60);

Test(text, any_bytes_become_a_json_string_in_valid_utf8)
{
	static const char *const cases[][2] = {
		{"", "\"\""},
		{"a\"},{\\%s", "\"a\\\"},{\\\\%s\""},
		{"\n\x01\x1f", "\"\\u000a\\u0001\\u001f\""},
		{"\xc3\xa9\xe2\x82\xac\xf0\x9f\x8e\xb5",
		 "\"\xc3\xa9\xe2\x82\xac\xf0\x9f\x8e\xb5\""},
		{"\x80x\xff", "\"" BAD "x" BAD "\""},
		{"\xe2\x82", "\"" BAD BAD "\""},                 /* cut short */
		{"\xc3\"", "\"" BAD "\\\"\""},                   /* and before a quote */
		{"\xc0\xa2", "\"" BAD BAD "\""},                 /* a quote in too many bytes */
		{"\xed\xa0\x80", "\"" BAD BAD BAD "\""},         /* a surrogate */
		{"\xf4\x90\x80\x80", "\"" BAD BAD BAD BAD "\""}, /* beyond Unicode */
	};

	for (size_t i = 0; i < LENGTH(cases); i++) {
		char buffer[64];
		struct text text = {buffer, sizeof(buffer), 0};

		text_add_json(&text, cases[i][0]);
		cr_assert_str_eq(buffer, cases[i][1]);
	}
}
