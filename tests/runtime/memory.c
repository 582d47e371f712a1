/* The allocator and its pools. */
#include "runtime/base/memory.h"

#include <criterion/criterion.h>
#include <stdint.h>
#include <string.h>

TestSuite(memory, .timeout = 60);

Test(memory, gives_a_pointer_for_a_size_of_zero)
{
	void *blocks[] = {memory_alloc(0), memory_zalloc(0, 8), memory_resize(memory_alloc(8), 0)};

	for (int i = 0; i < 3; i++) {
		cr_assert_not_null(blocks[i], "block %d", i);
		memory_free(blocks[i]);
	}
}

Test(memory, refuses_a_size_that_overflows)
{
	cr_assert_null(memory_zalloc(SIZE_MAX / 4 + 2, 4));
}

Test(memory, zeroes_a_block_that_was_used_before)
{
	static const char zeros[96];
	char *block = memory_alloc(sizeof(zeros));

	memset(block, 0xff, sizeof(zeros));
	memory_free(block);
	block = memory_zalloc(sizeof(zeros) / 8, 8);
	cr_assert_arr_eq(block, zeros, sizeof(zeros));
	memory_free(block);
}

Test(memory, a_pool_reuses_a_block_for_every_size_of_its_class_and_no_larger)
{
	struct pool pool = {0};

	for (size_t size = 128; size <= 8 * MIB; size *= 2) {
		void *block = pool_take(&pool, size / 2 + 1);

		pool_return(&pool, block, size / 2 + 1);
		cr_assert_eq(pool.kept, size);

		void *larger = pool_take(&pool, size + 1);
		cr_assert_neq(larger, block);
		cr_assert_eq(pool_take(&pool, size), block);
		cr_assert_eq(pool.kept, 0);
		memset(block, 1, size);
		pool_return(&pool, block, size);
		pool_return(&pool, larger, size + 1);
		pool_empty(&pool);
	}
}

Test(memory, a_pool_keeps_neither_null_nor_a_block_above_its_classes)
{
	struct pool pool = {0};

	pool_return(&pool, NULL, 64);
	pool_return(&pool, pool_take(&pool, 8 * MIB + 1), 8 * MIB + 1);
	cr_assert_eq(pool.kept, 0);
}

Test(memory, a_pool_keeps_a_bounded_amount_until_it_is_emptied)
{
	void *blocks[2 * POOL_KEEP_BYTES / MIB];
	struct pool pool = {0};

	for (size_t i = 0; i < sizeof(blocks) / sizeof(blocks[0]); i++)
		blocks[i] = pool_take(&pool, MIB);
	for (size_t i = 0; i < sizeof(blocks) / sizeof(blocks[0]); i++)
		pool_return(&pool, blocks[i], MIB);
	cr_assert_geq(pool.kept, POOL_KEEP_BYTES);
	cr_assert_leq(pool.kept, POOL_KEEP_BYTES + MIB);
	pool_empty(&pool);
	cr_assert_arr_eq(&pool, &(struct pool){0}, sizeof(pool));
}
