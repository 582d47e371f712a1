/* A relay is a small store with one key. A rank's parent is the rank less its last digit that is
 * not zero, in base RELAY_RADIX, so most ranks read from one that is on their own host or near it.
 */
#include "net/bootstrap/rendezvous/table_tree.h"

#include "net/bootstrap/tuning.h"

/* What the last digit that is not zero counts in. */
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
	int code = store_server_open_within(&tree->server, tree->loop, &address, tree->ports,
					    &tree->credentials, TABLE_TREE_RADIX, NULL);

	tree->serving = code == 0;
	return tree->serving ? address_port(&address) : 0;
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
	int fd = socket_connect(parent);

	tree->parents_nonce = nonce;
	tree->asked = tree->waited = false;
	start_timer(tree);
	if (fd >= 0)
		store_client_open(&tree->parent, tree->loop, fd, &tree->credentials,
				  on_parent_changed);
	else
		tree->overdue = true;
}

static void ask(struct table_tree *tree, enum store_verb verb)
{
	struct store_bytes key = {&tree->parents_nonce, sizeof(tree->parents_nonce)};

	store_post(&tree->parent, (struct store_request){.verb = verb, .key = key});
}

bool table_tree_fetched(struct table_tree *tree, struct store_bytes *table)
{
	struct store_client *parent = &tree->parent;
	uint8_t how;

	if (parent->admitted && !tree->asked) {
		tree->asked = true;
		ask(tree, STORE_WAIT);
	}
	if (tree->asked && !tree->waited && store_take_byte(parent, &how)) {
		tree->waited = true;
		ask(tree, STORE_GET);
	}
	if (tree->waited && store_take_value(parent, table))
		return true;
	if (!tree->overdue && !parent->fault)
		return false;
	store_client_close(parent);
	*table = (struct store_bytes){"", 0};
	return true;
}

void table_tree_close(struct table_tree *tree)
{
	if (!tree->loop)
		return;
	timer_stop(tree->loop, &tree->timer);
	store_client_close(&tree->parent);
	if (tree->serving)
		store_server_close(&tree->server);
	tree->serving = false;
}
