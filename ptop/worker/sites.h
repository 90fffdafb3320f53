/* The distinct instructions that stacks pass through. Each keeps its rule, and is named only at the end. */
#pragma once

#include "common/intern.h"
#include "ptop/worker/binaries.h"

/* Besides files, FILE_VDSO and FILE_ANONYMOUS. */
#define FILE_KERNEL (UINT32_MAX - 2)
#define FILE_TRUNCATED (UINT32_MAX - 3)
#define FILE_SOURCE (UINT32_MAX - 4) /* a frame that a runtime has named */

struct site {
	uint64_t file_offset; /* in the kernel, the id of the name; in source, the number of the text */
	uint32_t file;
	uint16_t is_call;    /* the offset is that of a call's last byte */
	uint16_t needs_name; /* without one, it is left out of its stacks */
};

struct source_site {
	const char *mapping, *function, *file;
	uint32_t line, start_line;
};

struct sites {
	struct binaries *binaries;
	struct intern all;
	vec_of(struct rule) rules;
	struct intern kernel_ids;
	vec_of(char *) kernel_names;
	struct intern sources;
	struct buffer scratch;
};

void sites_free(struct sites *sites);

/* The site's number, or -ENOMEM. Its rule is then in `rules`. */
int sites_add(struct sites *sites, struct site site);

/* The same for a frame in source code, whose strings are copied. */
int sites_add_source(struct sites *sites, const struct source_site *source);
/* Valid until the next one is added. */
struct source_site sites_source(const struct sites *sites, const struct site *site);

int sites_add_kernel_name(struct sites *sites, uint64_t id, const char *name, size_t size);
/* NULL when the probes could not name it. */
const char *sites_kernel_name(const struct sites *sites, uint64_t id);

static inline const struct site *sites_get(const struct sites *sites, uint32_t id)
{
	return intern_key(&sites->all, id);
}
