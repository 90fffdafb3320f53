/* The message that goes with a negative errno. Library code fills it in; the subcommand prints it once. */
#pragma once

#define ERROR_TEXT_MAX 1024

struct error {
	char text[ERROR_TEXT_MAX];
};

/* Stores the message, made safe for a terminal. Its arguments may include `error->text`, to add context. */
void error_format(struct error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Stores the message and yields `code`, a negative errno, which is read first: `-errno` is safe to pass. */
#define error_set(error, code, ...)               \
	({                                        \
		int error_code = (code);          \
		error_format(error, __VA_ARGS__); \
		error_code < 0 ? error_code : -1; \
	})
