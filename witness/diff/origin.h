/* Whose code a frame is, and what a runtime or the kernel is doing in it. */
#pragma once

#include "common/base.h"
#include "common/error.h"

/* When one name is seen in several places, the later of these wins. */
enum origin {
	ORIGIN_UNSURE,
	ORIGIN_LIBRARY,
	ORIGIN_OWN,
	ORIGIN_KERNEL,
};

/* Work that a process does beside its code, and that varies by rules of its own. */
enum realm {
	REALM_CODE,
	REALM_GC,
	REALM_JIT,
	REALM_FAULTS, /* page faults and interrupts */
	REALM_IDLE,   /* done only because a CPU was free */
	REALM_PROBES, /* tracing, ours included, whose share follows the budget and the host */
	REALM_LOST,   /* a broken stack that no code can be charged with */
	REALM_COUNT,
};

struct frame_facts {
	const char *name, *file, *module; /* the last two may be empty */
	bool in_main_module;
};

struct origin_rules;

/* `own_pattern` is a PCRE2 pattern for first-party names, or NULL to recognise them. */
int origin_rules_new(const char *own_pattern, struct origin_rules **ret, struct error *error);
void origin_rules_free(struct origin_rules *rules);
DEFINE_RELEASE(struct origin_rules *, origin_rules_free)

/* An enum origin, or -E2BIG when the pattern reaches its match limit. */
int origin_of(struct origin_rules *rules, const struct frame_facts *facts, struct error *error);

/* Whether the module stands for the source code that an interpreter runs. */
bool origin_is_interpreted(const char *module);

/* Whether it is the interpreter itself. */
bool origin_is_interpreter(struct origin_rules *rules, const char *module);

enum realm origin_realm(const char *normalized_name);
