/* A temporary working folder for one test. */
#pragma once

struct scratch {
	char path[32];
};

struct scratch scratch_enter(void);

/* Removes it, with all that it holds. */
void scratch_leave(struct scratch *scratch);
