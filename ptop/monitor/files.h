/* The files that members have mapped. Each is opened here and handed to the worker once. */
#pragma once

#include "common/intern.h"
#include "ptop/monitor/child.h"
#include "ptop/monitor/view.h"

struct mapped_file {
	int fd; /* -1 when it could not be opened */
	uint32_t view;
	uint64_t code_start, code_end; /* the file offsets of the mapping that it was first seen in */
};

struct files {
	struct child *worker;
	vec_of(struct view) views;
	struct intern identities; /* numbers the files, as the worker does */
	vec_of(struct mapped_file) all;
};

/* Where a mapping was seen. */
struct mapping_owner {
	int thread_fd; /* -1 when the process has gone */
	uint32_t view;
};

void files_free(struct files *files);

/* The number of the thread's view, or -errno. */
int files_add_view(struct files *files, int thread_fd);

/* Sets `ret_file` to a file's number, FILE_VDSO or FILE_ANONYMOUS. The path is relative to the owner's root.
 */
int files_identify(struct files *files, const struct mapping_owner *owner,
		   const struct process_mapping *mapping, uint32_t *ret_file, struct error *error);

/* Answers the worker's request for a debug file. */
int files_answer(struct files *files, const struct file_path *request, struct error *error);
