/* Rules from .eh_frame, which libdw decodes one function at a time. */
#pragma once

#include "ptop/unwind/rule.h"
#include "ptop/unwind/snapshot.h"

/* RULE_NONE when there is none for that address. The rule may point into `cfi`. */
struct rule cfi_rule(Dwarf_CFI *cfi, uint64_t address);

/* Applies a RULE_OFFSETS or a RULE_EXPRESSION. */
bool cfi_step(const struct rule *rule, const struct snapshot *snapshot, struct registers *registers);
