#include "common/error.h"

#include <stdarg.h>
#include <stdio.h>

#include "common/text.h"

void error_format(struct error *error, const char *format, ...)
{
	char raw[ERROR_TEXT_MAX];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(raw, sizeof(raw), format, arguments);
	va_end(arguments);
	text_clean(error->text, sizeof(error->text), raw, strlen(raw));
}
