/* The HTML around a page's data: its style, its script and the policy that lets nothing else run. */
#pragma once

#include "common/error.h"

/* `data` is JSON. A failure leaves an earlier file at `path` whole. */
int document_write(const char *path, const char *data, struct error *error);
