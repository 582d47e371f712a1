/* Public structs from programs that were compiled against older and newer headers. */
#include "runtime/base/sized.h"

#include <criterion/criterion.h>
#include <string.h>

TestSuite(sized, .timeout = 60);

struct older {
	size_t size;
	int64_t a;
};

struct ours {
	size_t size;
	int64_t a, b;
};

struct newer {
	size_t size;
	int64_t a, b, c;
};

static struct ours ours = {.a = -1, .b = -1};
static struct error error;

static tutti_status read_options(const void *theirs)
{
	return sized_read(&ours, sizeof(ours), theirs, "options", &error);
}

Test(sized, null_gives_zeros)
{
	cr_assert_eq(read_options(NULL), TUTTI_OK);
	cr_assert(ours.a == 0 && ours.b == 0);
}

Test(sized, fields_that_an_older_struct_lacks_are_zero)
{
	cr_assert_eq(read_options(&(struct newer){sizeof(struct older), 1, 2, 3}), TUTTI_OK);
	cr_assert(ours.a == 1 && ours.b == 0);
}

Test(sized, a_newer_struct_is_taken_while_its_new_fields_are_zero)
{
	cr_assert_eq(read_options(&(struct newer){sizeof(struct newer), 1, 2, 0}), TUTTI_OK);
	cr_assert(ours.a == 1 && ours.b == 2);
	cr_assert_eq(read_options(&(struct newer){sizeof(struct newer), 1, 2, INT64_MIN}),
		     TUTTI_INVALID);
	cr_assert(strstr(error.text, "options"), "%s", error.text);
}

Test(sized, a_size_that_no_struct_has_is_refused_by_name)
{
	static const size_t sizes[] = {0, sizeof(size_t) - 4, sizeof(size_t) + 1, 1 << 20,
				       SIZE_MAX};

	for (size_t i = 0; i < sizeof(sizes) / sizeof(sizes[0]); i++) {
		cr_assert_eq(read_options(&(struct ours){.size = sizes[i]}), TUTTI_INVALID, "%zu",
			     sizes[i]);
		cr_assert(strstr(error.text, "options->size"), "%s", error.text);
	}
}
