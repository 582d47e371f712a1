/* Splits text into words, starts with a token for each byte, and merges neighbours in the order of
 * merges.txt. The files spell each byte as one printable character, of one or two bytes in UTF-8.
 */
#include "tokenizer.h"

#include "example.h"
#include "files.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <string.h>

#define SPACE "\\t-\\r\\x{85}\\p{Z}" /* Unicode's White_Space, which PCRE2's \s is not quite */

static const char word_pattern[] = "'(?:[stmd]|re|ve|ll)| ?\\p{L}+| ?\\p{N}+"
				   "| ?[^" SPACE "\\p{L}\\p{N}]+"
				   "|[" SPACE "]+(?![^" SPACE "])|[" SPACE "]+";

enum {
	CHARACTERS = 0x144 /* the code points that spell bytes are below this */
};

struct merge {
	int32_t left, right, merged;
	int32_t rank; /* the lowest is applied first */
};

struct tokenizer {
	json_t *vocabulary;     /* from a spelling to its token */
	const char **spellings; /* by token; NULL for one that the file leaves out */
	struct merge *merges;   /* sorted by `left` and `right` */
	size_t merge_count;
	int32_t byte_tokens[256], end_token;
	uint8_t character_bytes[CHARACTERS];
	pcre2_code *words;
};

static int32_t find_token(const struct tokenizer *tokenizer, const char *spelling, size_t length)
{
	const json_t *token = json_object_getn(tokenizer->vocabulary, spelling, length);

	if (!token)
		die("vocab.json lacks the token '%.*s'", (int)length, spelling);
	return (int32_t)json_integer_value(token);
}

static void read_vocabulary(struct tokenizer *tokenizer, const char *folder, int size)
{
	const char *spelling;
	json_t *value;

	tokenizer->vocabulary = file_json(folder, "vocab.json");
	tokenizer->spellings = allocate(size, sizeof(*tokenizer->spellings));
	json_object_foreach(tokenizer->vocabulary, spelling, value) {
		json_int_t token = json_is_integer(value) ? json_integer_value(value) : -1;

		if (token < 0 || token >= size || !*spelling || strlen(spelling) > TOKEN_BYTES_MAX)
			die("vocab.json: '%s' must have 1 to %d bytes and a number below %d",
			    spelling, TOKEN_BYTES_MAX, size);
		tokenizer->spellings[token] = spelling;
	}
	if (!tokenizer->spellings[tokenizer->end_token])
		die("vocab.json lacks the model's eos_token_id");
}

/* A byte that is printable in Latin-1 spells itself, and the others take U+0100 and up. */
static void find_byte_tokens(struct tokenizer *tokenizer)
{
	for (int byte = 0, spare = 0x100; byte < 256; byte++) {
		bool printable = (byte > ' ' && byte <= '~') || (byte > 0xa0 && byte != 0xad);
		int code = printable ? byte : spare++;
		char one = (char)code,
		     two[] = {(char)(0xc0 | code >> 6), (char)(0x80 | (code & 63))};

		tokenizer->character_bytes[code] = (uint8_t)byte;
		tokenizer->byte_tokens[byte] = code < 0x80 ? find_token(tokenizer, &one, 1)
							   : find_token(tokenizer, two, 2);
	}
}

static int by_pair(const void *a, const void *b)
{
	const struct merge *x = a, *y = b;

	return x->left != y->left ? x->left - y->left : x->right - y->right;
}

static void add_merge(struct tokenizer *tokenizer, const char *line, size_t length)
{
	const char *space = memchr(line, ' ', length);
	char joined[TOKEN_BYTES_MAX];

	if (!space || length - 1 > sizeof(joined))
		die("merges.txt: '%.*s' is not a pair of tokens", (int)length, line);

	size_t left = space - line, right = length - left - 1;
	memcpy(joined, line, left);
	memcpy(joined + left, space + 1, right);
	tokenizer->merges[tokenizer->merge_count] = (struct merge){
		find_token(tokenizer, line, left), find_token(tokenizer, space + 1, right),
		find_token(tokenizer, joined, left + right), (int32_t)tokenizer->merge_count};
	tokenizer->merge_count++;
}

static void read_merges(struct tokenizer *tokenizer, const char *folder)
{
	struct file file = file_map(folder, "merges.txt");

	/* A pair takes at least four bytes, with its newline. */
	tokenizer->merges = allocate(file.size / 4 + 1, sizeof(*tokenizer->merges));
	for (size_t start = 0, length; start < file.size; start += length + 1) {
		const char *line = file.bytes + start, *end = memchr(line, '\n', file.size - start);

		length = end ? (size_t)(end - line) : file.size - start;
		if (length > 0 && (length < 8 || memcmp(line, "#version", 8) != 0))
			add_merge(tokenizer, line, length);
	}
	qsort(tokenizer->merges, tokenizer->merge_count, sizeof(*tokenizer->merges), by_pair);
	file_unmap(&file);
}

struct tokenizer *tokenizer_new(const char *folder, int vocabulary, int end_token)
{
	struct tokenizer *tokenizer = allocate(1, sizeof(*tokenizer));
	PCRE2_SIZE offset;
	int error;

	tokenizer->end_token = end_token;
	read_vocabulary(tokenizer, folder, vocabulary);
	find_byte_tokens(tokenizer);
	read_merges(tokenizer, folder);
	tokenizer->words = pcre2_compile((PCRE2_SPTR)word_pattern, PCRE2_ZERO_TERMINATED,
					 PCRE2_UTF | PCRE2_ANCHORED, &error, &offset, NULL);
	if (!tokenizer->words)
		die("PCRE2 cannot compile the pattern for words: error %d", error);
	return tokenizer;
}

void tokenizer_free(struct tokenizer *tokenizer)
{
	pcre2_code_free(tokenizer->words);
	json_decref(tokenizer->vocabulary);
	free(tokenizer->spellings);
	free(tokenizer->merges);
	free(tokenizer);
}

static const struct merge *find_merge(const struct tokenizer *tokenizer, const int32_t pair[2])
{
	return bsearch(&(struct merge){.left = pair[0], .right = pair[1]}, tokenizer->merges,
		       tokenizer->merge_count, sizeof(*tokenizer->merges), by_pair);
}

/* Applies the earliest merge wherever it fits, until none does. Only new pairs are looked up. */
static int encode_word(const struct tokenizer *tokenizer, const char *word, int count,
		       int32_t *tokens)
{
	static const struct merge *merges[TEXT_MAX]; /* of the pair at each place */

	for (int i = 0; i < count; i++)
		tokens[i] = tokenizer->byte_tokens[(uint8_t)word[i]];
	for (const struct merge *last = NULL, *best;; last = best) {
		int kept = 0;

		best = NULL;
		for (int i = 0; i + 1 < count; i++) {
			if (!last || tokens[i] == last->merged || tokens[i + 1] == last->merged)
				merges[i] = find_merge(tokenizer, tokens + i);
			if (merges[i] && (!best || merges[i]->rank < best->rank))
				best = merges[i];
		}
		if (!best)
			return count;
		for (int i = 0; i < count; i++) {
			bool fits = i + 1 < count && merges[i] == best;

			merges[kept] = merges[i];
			tokens[kept++] = fits ? best->merged : tokens[i];
			i += fits;
		}
		count = kept;
	}
}

/* The pattern matches at every character, so only a lack of memory makes it fail. */
static int encode_words(const struct tokenizer *tokenizer, const char *text, size_t length,
			int32_t *tokens)
{
	pcre2_match_data *match = pcre2_match_data_create(1, NULL);
	int count = 0;

	for (size_t start = 0, end; start < length; start = end) {
		if (!match || pcre2_match(tokenizer->words, (PCRE2_SPTR)text, length, start,
					  PCRE2_NO_UTF_CHECK, match, NULL) < 0)
			die("out of memory");
		end = pcre2_get_ovector_pointer(match)[1];
		count += encode_word(tokenizer, text + start, (int)(end - start), tokens + count);
	}
	pcre2_match_data_free(match);
	return count;
}

int tokenizer_encode(const struct tokenizer *tokenizer, const char *text, int32_t *tokens)
{
	const char *marker = tokenizer->spellings[tokenizer->end_token];
	int count = 0;

	for (const char *end; (end = strstr(text, marker)); text = end + strlen(marker)) {
		count += encode_words(tokenizer, text, end - text, tokens + count);
		tokens[count++] = tokenizer->end_token;
	}
	return count + encode_words(tokenizer, text, strlen(text), tokens + count);
}

size_t tokenizer_decode(const struct tokenizer *tokenizer, int32_t token,
			char bytes[TOKEN_BYTES_MAX])
{
	size_t count = 0;

	for (const uint8_t *next = (const uint8_t *)tokenizer->spellings[token]; next && *next;) {
		int code = *next++;

		if (code >= 0xc0 && code < 0xc0 + (CHARACTERS + 63) / 64)
			code = (code & 31) << 6 | (*next++ & 63);
		bytes[count++] = code < CHARACTERS ? (char)tokenizer->character_bytes[code] : '?';
	}
	return count;
}
