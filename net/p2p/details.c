/* Formats the arguments of one side of a mismatch for the error message. */
#include "net/p2p/details.h"

#include "runtime/base/error.h"
#include "runtime/base/span.h"

#include <string.h>

void details_word(const struct details *details, struct side *side)
{
	struct error text = {.text = ""};
	size_t shown = 0, kept = MIN(details->count, DETAILS_VALUES);

	if (details->reduction)
		error_append(&text, ", op '%s' on %zu-byte elements%s", details->reduction,
			     details->element, details->ordered ? " in rank order" : "");
	if (details->algorithm)
		error_append(&text, ", algorithm %s", details->algorithm);
	if (details->compression)
		error_append(&text, ", compression %s", details->compression);
	if (details->label) {
		error_append(&text, ", %s [", details->label);
		for (; shown < kept && strlen(text.text) < DETAILS_SIZE - 64; shown++)
			error_append(&text, "%s%zu", shown ? ", " : "", details->values[shown]);
		if (shown < details->count)
			error_append(&text, " and %zu more, digest %08x", details->count - shown,
				     side->signature.digest);
		error_append(&text, "]");
	}
	memcpy(side->details, text.text, DETAILS_SIZE - 1);
	side->details[DETAILS_SIZE - 1] = '\0';
}
