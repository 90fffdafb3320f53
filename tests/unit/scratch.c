#include "tests/unit/scratch.h"

#include <ftw.h>
#include <stdio.h>

#include "tests/unit/unit.h"

#define OPEN_FOLDERS_MAX 16

struct scratch scratch_enter(void)
{
	struct scratch scratch = { "/tmp/witness-test-XXXXXX" };

	ck_assert(mkdtemp(scratch.path) && chdir(scratch.path) == 0);
	return scratch;
}

static int remove_entry(const char *path, const struct stat *st __attribute__((unused)),
			int kind __attribute__((unused)), struct FTW *place __attribute__((unused)))
{
	return remove(path);
}

void scratch_leave(struct scratch *scratch)
{
	ck_assert_int_eq(nftw(scratch->path, remove_entry, OPEN_FOLDERS_MAX, FTW_DEPTH | FTW_PHYS), 0);
}
