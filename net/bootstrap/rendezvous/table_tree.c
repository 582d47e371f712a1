/* A rank with children runs a small store with one key. A rank's parent is the rank with its last
 * non-zero digit cleared, in base TABLE_TREE_RADIX, so most ranks read from their own host or from
 * one nearby. */
#include "net/bootstrap/rendezvous/table_tree.h"

#include "net/bootstrap/tuning.h"
#include "runtime/base/coroutine.h"

/* The place value of the rank's last non-zero digit. */
static int last_place(int rank)
{
	int place = 1;

	while (rank / place % TABLE_TREE_RADIX == 0)
		place *= TABLE_TREE_RADIX;
	return place;
}

int table_tree_parent(int rank)
{
	return rank ? rank - rank % (last_place(rank) * TABLE_TREE_RADIX) : 0;
}

int table_tree_next_child(int rank, int child, int size)
{
	int next = child + (child == rank ? 1 : last_place(child));

	return next < size && table_tree_parent(next) == rank ? next : -1;
}

static void on_overdue(struct timer *timer)
{
	struct table_tree *tree = OWNER(timer, struct table_tree, timer);

	tree->overdue = true;
	tree->changed(tree);
}

static void start_timer(struct table_tree *tree)
{
	tree->overdue = false;
	timer_start(tree->loop, &tree->timer, loop_now(tree->loop) + tree->timeout, on_overdue);
}

int table_tree_listen(struct table_tree *tree)
{
	union address address = tree->listener;

	return store_server_open(&tree->server, tree->loop, &address, tree->ports,
				 &tree->credentials, TABLE_TREE_RADIX, NULL)
		       ? 0
		       : address_port(&address);
}

void table_tree_serve(struct table_tree *tree, uint64_t nonce, struct store_bytes table)
{
	store_server_set_if_missing(&tree->server, (struct store_bytes){&nonce, sizeof(nonce)},
				    table);
	start_timer(tree);
}

static void on_parent_changed(struct store_client *parent)
{
	struct table_tree *tree = OWNER(parent, struct table_tree, parent);

	tree->changed(tree);
}

void table_tree_fetch(struct table_tree *tree, const union address *parent, uint64_t nonce)
{
	tree->parents_nonce = nonce;
	tree->line = 0;
	start_timer(tree);
	store_client_open(&tree->parent, tree->loop, socket_connect(parent), &tree->credentials,
			  on_parent_changed);
}

static co_result fetch(struct table_tree *tree, struct store_bytes *table)
{
	struct store_bytes key = {&tree->parents_nonce, sizeof(tree->parents_nonce)};
	uint8_t how;

	CO_BEGIN(tree);
	CO_AWAIT(tree, tree->parent.admitted);
	store_post(&tree->parent, (struct store_request){.verb = STORE_WAIT, .key = key});
	CO_AWAIT(tree, store_take_byte(&tree->parent, &how));
	store_post(&tree->parent, (struct store_request){.verb = STORE_GET, .key = key});
	CO_AWAIT(tree, store_take_value(&tree->parent, table));
	CO_END(tree);
}

bool table_tree_fetched(struct table_tree *tree, struct store_bytes *table)
{
	if (fetch(tree, table) == CO_DONE)
		return true;
	if (!tree->overdue && !tree->parent.fault)
		return false;
	store_client_close(&tree->parent);
	*table = (struct store_bytes){"", 0};
	return true;
}

void table_tree_close(struct table_tree *tree)
{
	if (!tree->loop)
		return;
	timer_stop(tree->loop, &tree->timer);
	store_client_close(&tree->parent);
	store_server_close(&tree->server);
}
