/* Keeps extents in blocks from the pool. That hands out the block which was freed last, so a link
 * whose peer keeps up writes to memory that is still in the cache. */
#include "net/transport/tcp/resend.h"

#include "net/transport/tcp/tuning.h"

#define SMALL_BLOCK_BYTES 256 /* for a lone frame, or a header between borrowed payloads */

struct extent {
	struct list link, in_borrowed;
	uint64_t start; /* the position of data[0] */
	char *data;
	size_t size;
	size_t capacity; /* of `bytes`, or 0 if the data is borrowed */
	char bytes[];
};

static struct extent *extent_at(const struct list *link)
{
	return OWNER(link, struct extent, link);
}

/* Makes an empty extent in front of `next`. */
static struct extent *insert(struct resend_queue *queue, struct list *next, uint64_t start,
			     size_t block_bytes)
{
	struct extent *extent = pool_take(queue->pool, block_bytes);

	if (!extent)
		return NULL;
	*extent = (struct extent){
		.start = start, .data = extent->bytes, .capacity = block_bytes - sizeof(*extent)};
	list_init(&extent->in_borrowed);
	list_append(next, &extent->link);
	return extent;
}

static void drop(struct resend_queue *queue, struct extent *extent)
{
	list_remove(&extent->link);
	list_remove(&extent->in_borrowed);
	pool_return(queue->pool, extent, sizeof(*extent) + extent->capacity);
}

/* Copies as many of the bytes as fit, and returns their number. */
static size_t fill(struct extent *extent, struct span bytes)
{
	size_t size = MIN(bytes.size, extent->capacity - extent->size);

	span_copy(span_of(extent->data + extent->size, size), span_slice(bytes, 0, size));
	extent->size += size;
	return size;
}

static void skip(struct extent *borrowed, size_t size)
{
	borrowed->start += size;
	borrowed->data += size;
	borrowed->size -= size;
}

static size_t block_for(size_t bytes)
{
	return sizeof(struct extent) + bytes <= SMALL_BLOCK_BYTES ? SMALL_BLOCK_BYTES
								  : RESEND_BLOCK_BYTES;
}

void resend_init(struct resend_queue *queue, struct pool *pool)
{
	*queue = (struct resend_queue){.pool = pool};
	list_init(&queue->extents);
	list_init(&queue->borrowed);
}

/* The last extent if it has room, and otherwise a new one, or NULL. */
static struct extent *room_at_end(struct resend_queue *queue, size_t wanted)
{
	size_t block_bytes = block_for(wanted);

	if (!list_empty(&queue->extents)) {
		struct extent *last = extent_at(queue->extents.prev);

		if (last->size < last->capacity)
			return last;
		if (last->capacity)
			block_bytes = RESEND_BLOCK_BYTES;
	}
	return insert(queue, &queue->extents, queue->end, block_bytes);
}

bool resend_append(struct resend_queue *queue, struct span bytes)
{
	while (bytes.size) {
		struct extent *last = room_at_end(queue, bytes.size);

		if (!last)
			return false;

		size_t size = fill(last, bytes);
		queue->end += size;
		bytes = span_after(bytes, size);
	}
	return true;
}

bool resend_borrow(struct resend_queue *queue, struct span bytes)
{
	struct extent *extent = insert(queue, &queue->extents, queue->end, sizeof(*extent));

	if (!extent)
		return false;
	extent->data = bytes.data;
	extent->size = bytes.size;
	list_append(&queue->borrowed, &extent->in_borrowed);
	queue->end += bytes.size;
	return true;
}

bool resend_copy_borrowed(struct resend_queue *queue)
{
	struct extent *borrowed = OWNER(queue->borrowed.next, struct extent, in_borrowed);
	struct extent *copy =
		insert(queue, &borrowed->link, borrowed->start, block_for(borrowed->size));

	if (!copy)
		return false;
	skip(borrowed, fill(copy, span_of(borrowed->data, borrowed->size)));
	if (!borrowed->size)
		drop(queue, borrowed);
	return true;
}

uint64_t resend_owned_end(const struct resend_queue *queue)
{
	return resend_borrows(queue)
		       ? OWNER(queue->borrowed.next, struct extent, in_borrowed)->start
		       : queue->end;
}

size_t resend_parts(const struct resend_queue *queue, uint64_t position, struct iovec *parts,
		    size_t most)
{
	const struct list *at = queue->extents.prev;
	size_t count = 0;

	if (position == queue->end)
		return 0;
	while (extent_at(at)->start > position)
		at = at->prev;
	for (; at != &queue->extents && count < most; at = at->next) {
		const struct extent *extent = extent_at(at);
		size_t before = position - extent->start;

		parts[count++] = (struct iovec){extent->data + before, extent->size - before};
		position = extent->start + extent->size;
	}
	return count;
}

void resend_release(struct resend_queue *queue, uint64_t position)
{
	queue->start = position;
	LIST_EACH(at, &queue->extents) {
		struct extent *extent = extent_at(at);

		if (position < extent->start + extent->size) {
			if (!extent->capacity)
				skip(extent, position - extent->start);
			break;
		}
		drop(queue, extent);
	}
}
