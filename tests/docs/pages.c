/* The manual is in step with the code. The scripts beside this file make the checks. */
#include "tests/tools/run_shell.h"

#include <criterion/criterion.h>

TestSuite(docs_pages, .timeout = 300, .fini = shell_clean);

static void passes(const char *script)
{
	const struct shell *shell =
		shell_run("cd '" TUTTI_SOURCE_DIR "' && python3 -B $SCRIPT", script);

	assert_status(shell, 0);
}

Test(docs_pages, the_reference_is_that_of_the_headers_where_all_has_a_comment)
{
	passes("docs/api.py --check");
}

Test(docs_pages, links_paths_and_names_exist)
{
	passes("tests/docs/links.py");
}

Test(docs_pages, every_setting_is_described)
{
	passes("tests/docs/settings.py");
}

Test(docs_pages, every_error_message_is_explained)
{
	passes("tests/docs/errors.py");
}

Test(docs_pages, every_block_of_code_has_a_test)
{
	passes("tests/docs/blocks.py");
}
