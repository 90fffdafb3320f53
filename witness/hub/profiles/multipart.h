/* multipart/form-data, read in place. */
#pragma once

#include "common/error.h"
#include "common/reader.h"

bool multipart_is(const char *content_type);

/* Gives the part with each of the names. One that is absent has a NULL `at`. */
int multipart_find(const char *content_type, struct reader body, const char *const *names, size_t count,
		   struct reader *ret_parts, struct error *error);
