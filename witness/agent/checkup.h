/* Whether a capture could work for this user: the real ptop's own check, and what only witness can see. */
#pragma once

#include "common/protocol.h"

enum check_grade {
	CHECK_OK,
	CHECK_WARNING, /* some captures work */
	CHECK_FAILED,
};

struct check {
	char name[sizeof(((struct part_report *)0)->name)];
	enum check_grade grade;
	bool is_probe;
	struct error detail; /* for a problem: what is wrong, what it costs and how to mend it */
};

struct checkup {
	vec_of(struct check) checks;
	enum check_grade worst;
};

/* Fills in a zeroed checkup, and creates nothing on disk. */
void checkup_run(struct checkup *checkup);
/* The same for ptop alone. */
void checkup_run_ptop(struct checkup *checkup);
void checkup_release(struct checkup *checkup);
