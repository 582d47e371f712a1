/* Checks the tutti_layout of a strided buffer, and turns it into a span. */
#ifndef COLL_API_LAYOUT_H
#define COLL_API_LAYOUT_H

#include "coll/op/op.h"

#include <tutti/messages.h>

/* Like the functions of check.h. The first sets `*count` to the number of elements. The second
 * needs a layout that has passed the first, and that has elements. */
bool check_layout(const struct op *op, const tutti_layout *layout, size_t *count);
bool span_of_layout(struct op *op, const void *buffer, const tutti_layout *layout,
		    struct span *span);

#endif
