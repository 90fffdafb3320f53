/* ptop's five capabilities. They are permitted, and effective only within a with_capabilities() scope. */
#pragma once

#include <sys/capability.h>

#include "common/base.h"
#include "common/error.h"

#define CAP_BIT(capability) (UINT64_C(1) << (capability))
#define CAPS_TO_LOAD_PROBES (CAP_BIT(CAP_BPF) | CAP_BIT(CAP_PERFMON))
/* Debian's perf_event_paranoid=3 and Ubuntu's 4 do not settle for CAP_PERFMON. */
#define CAPS_TO_OPEN_EVENTS (CAPS_TO_LOAD_PROBES | CAP_BIT(CAP_SYS_ADMIN))
#define CAPS_TO_INSPECT (CAP_BIT(CAP_SYS_PTRACE) | CAP_BIT(CAP_DAC_READ_SEARCH))
#define CAPS_TO_OPEN_MAPPED (CAPS_TO_INSPECT | CAP_BIT(CAP_SYS_ADMIN))
#define CAPS_ALL UINT64_MAX

#define PRIVILEGE_COUNT 5

/* Keeps just the five, none of them effective. */
int privilege_settle(void);

/* Gives these up for good. */
int privilege_drop(uint64_t capabilities);

/* The name of one of the five. */
const char *privilege_name(size_t index);

/* Returns -EPERM when it is missing, with what that costs, why it is missing and how to mend it. */
int privilege_check(size_t index, struct error *error);

uint64_t privilege_raise(uint64_t capabilities);
void privilege_restore(const uint64_t *earlier);

/* In effect to the end of the block. A failure to raise shows as the privileged call's own EPERM. */
#define with_capabilities(capabilities) \
	auto_release(privilege_restore) const uint64_t earlier_capabilities = privilege_raise(capabilities)

uint64_t privilege_withhold(uint64_t capabilities);
void privilege_rewithhold(const uint64_t *capabilities);

/* To the end of the block, these are not in effect, whoever asks for them. */
#define without_capabilities(capabilities) \
	auto_release(privilege_rewithhold) const uint64_t earlier_withheld = privilege_withhold(capabilities)
