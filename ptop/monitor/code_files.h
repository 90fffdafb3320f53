/* The perf map or jitdump of a process. The monitor judges whose it is, and reads none of it. */
#pragma once

#include "common/base.h"

bool code_file_is_jitdump(const char *path);

/*
 * Opens the jitdump, if `may_have_jitdump`, or else the perf map. `exec_ns` is when the process began its
 * program, or 0. Fails as view_open_owned() does, with -ESTALE for a file from before then, or with -EFBIG.
 */
int code_file_open(int thread_fd, bool may_have_jitdump, uint64_t exec_ns);
