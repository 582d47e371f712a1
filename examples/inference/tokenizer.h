/* GPT-2's tokenizer: byte-level byte pair encoding (BPE). */
#ifndef TOKENIZER_H
#define TOKENIZER_H

#include <stddef.h>
#include <stdint.h>

enum {
	TEXT_MAX = 16384,     /* bytes; merging takes time that is quadratic in a word's length */
	TOKEN_BYTES_MAX = 256 /* GPT-2's longest token has 128 */
};

/* Reads vocab.json and merges.txt, and dies if they do not fit the model. */
struct tokenizer *tokenizer_new(const char *folder, int vocabulary, int end_token);
void tokenizer_free(struct tokenizer *tokenizer);

/* `text` is valid UTF-8, and `tokens` has room for one token for each byte. Returns their number.
 */
int tokenizer_encode(const struct tokenizer *tokenizer, const char *text, int32_t *tokens);

/* Writes the token's bytes, which may end inside a character, and returns their number. */
size_t tokenizer_decode(const struct tokenizer *tokenizer, int32_t token,
			char bytes[TOKEN_BYTES_MAX]);

#endif
