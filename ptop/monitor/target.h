/* From a request to the processes that it may capture. All of this happens before any probe is loaded. */
#pragma once

#include "bpf/record.h"
#include "common/protocol.h"
#include "ptop/monitor/match.h"

struct target {
	enum target_kind kind;
	struct candidate first;			  /* the ancestor of all the rest */
	vec_of(struct process_summary) processes; /* it, and its descendants that match too */
	enum exec_policy exec_policy;
	struct label_names labels; /* those of its entry */
	struct target_report report;
};

#define TARGET_UNRESOLVED ((struct target){ .first = CANDIDATE_UNOPENED })

/* Free the target whether or not this succeeds. */
int target_resolve(struct target *target, const struct capture_request *request, struct error *error);
/* Takes one process as the target, if it matches an entry of any name. Returns that entry, or NULL. */
const struct allowlist_entry *target_consider(struct target *target, const struct process_summary *process,
					      const struct allowlist *list);
void target_free(struct target *target);

/* Returns -ESRCH, saying which, if the first process has exited or run another program since it was chosen.
 */
int target_recheck(const struct target *target, struct error *error);
