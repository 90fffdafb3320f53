/* Which target list a request is held to. ptop enforces it; witness reads it first for a good message. */
#pragma once

#include "common/protocol.h"

/* RUNNER_PROFILE_TARGETS_FILE, or NULL when that is not set and ALLOWLIST_DEFAULT_PATH applies. */
const char *targets_chosen_path(void);

int targets_load(const char *path, struct allowlist **ret, struct error *error);

/* The same, for a list in a place that ptop will accept. */
int targets_load_trusted(const char *path, struct allowlist **ret, struct error *error);

/* Fills in the request's allowlist_path, and refuses what the list does not allow. */
int targets_apply(struct capture_request *request, struct error *error);
