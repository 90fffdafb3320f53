#include "witness/log.h"

#include <stdio.h>

#include "common/error.h"

void log_line_from_list(const char *format, va_list arguments)
{
	char raw[ERROR_TEXT_MAX];
	struct error clean;

	vsnprintf(raw, sizeof(raw), format, arguments);
	error_format(&clean, "%s", raw);
	fprintf(stderr, "witness: %s\n", clean.text);
}

void log_line(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	log_line_from_list(format, arguments);
	va_end(arguments);
}
