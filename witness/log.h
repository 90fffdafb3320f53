/* Progress, errors and a daemon's events, on stderr. Whatever collects that adds the time. */
#pragma once

#include <stdarg.h>

/* Writes "witness: " and one line, made safe for a terminal. Any thread may call it. */
void log_line(const char *format, ...) __attribute__((format(printf, 1, 2)));
void log_line_from_list(const char *format, va_list arguments) __attribute__((format(printf, 1, 0)));
