/* The forms in which a profile is shown, for each subcommand that shows one. */
#pragma once

#include "witness/cli/cli.h"
#include "witness/formats/capture.h"

enum {
	REPORT_TOP = 256,
	REPORT_JSON,
	REPORT_FOLDED,
	REPORT_HTML,
	REPORT_OPTIONS_END,
};

/* clang-format off */
#define REPORT_OPTIONS \
	{ "top", required_argument, NULL, REPORT_TOP }, \
	{ "json", no_argument, NULL, REPORT_JSON }, \
	{ "folded", no_argument, NULL, REPORT_FOLDED }, \
	{ "html", required_argument, NULL, REPORT_HTML }
/* clang-format on */

struct report_form {
	const char *axis, *type, *html_path;
	int64_t rows;
	int output; /* the option that chose it, or 0 for text */
};

/* Takes one of REPORT_OPTIONS, or CLI_REFUSED, and returns an exit status. */
int report_form_take(struct report_form *form, int option);

int report_form_write(const struct report_form *form, const struct capture *capture, struct error *error);
