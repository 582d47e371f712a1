/* Runs `tutti doctor` from inside a rank, on that rank's own job. */
#ifndef TESTS_TOOLS_DOCTOR_VISIT_H
#define TESTS_TOOLS_DOCTOR_VISIT_H

#include "tests/harness.h"

/* What it has printed, which lasts until the next visit. The arguments end with NULL. */
const char *doctor_run(const char *const *arguments, int *exit_status);
/* The same, checking that it has made a report, whatever its verdict. */
const char *doctor_says(const char *const *arguments);

/* Checks that the report is one JSON value in UTF-8. */
void check_json(const char *report);

/* Whether a line has the part, in which '*' stands for any text. */
bool report_has(const char *report, const char *part);

/* Asks until the report has all of the parts, since a rank cannot tell the moment at which another
 * blocks. `option` may be NULL. */
#define AWAIT_REPORT(option, ...) await_report(option, (const char *const[]){__VA_ARGS__, NULL})
const char *await_report(const char *option, const char *const *parts);

/* For a job in which every rank answers: load cannot make one seem silent. */
#define LONG_TIMEOUT "--timeout=30000"

#endif
