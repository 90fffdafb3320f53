/* Text from a target, a file or a user, made safe to store and show. */
#pragma once

#include "common/base.h"

#define UTF8_MARK "\xef\xbb\xbf" /* some editors start a file with it */

/*
 * Copies `length` bytes as valid UTF-8 that a terminal shows and does not obey: control characters,
 * direction overrides and bytes that are not UTF-8 become `\xNN`. What does not fit in `size` (at least 1)
 * is cut between characters. Returns the length of the result, which ends in a NUL.
 */
size_t text_clean(char *out, size_t size, const char *text, size_t length);

/* Whether text_clean() would leave the text as it is. */
bool text_is_clean(const char *text, size_t length);

/* Parses the whole of `text` as a decimal number within the bounds. Returns -EINVAL or -ERANGE. */
int text_to_integer(const char *text, int64_t lowest, int64_t highest, int64_t *ret);
