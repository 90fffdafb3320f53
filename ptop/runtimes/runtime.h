/*
 * What a language runtime's module is, and all that it may ask of the worker. A module names frames while
 * it unwinds, because a runtime's metadata dies with the process. All that it reads is untrusted and may be
 * half written: it gives a marked frame, or none, rather than a wrong name.
 */
#pragma once

#include "common/error.h"
#include "ptop/symbols/module.h"
#include "ptop/unwind/arch.h"
#include "ptop/unwind/snapshot.h"

/* A mapped file, as one process has it. */
struct runtime_file {
	struct module *module;
	const char *path;
	uint64_t bias; /* add it to an address in the file to get one in the process */
	bool is_program;
};

/* One process. Unit tests make their own. */
struct runtime_process {
	uint32_t pid;
	/* Returns -EFAULT where nothing is mapped, and -ESRCH once the process has gone or run exec. */
	int (*read)(struct runtime_process *process, uint64_t address, void *out, size_t size);
	/* Finds a mapped file whose base name matches a shell pattern, or the executable for NULL. */
	bool (*find_file)(struct runtime_process *process, const char *pattern, struct runtime_file *ret);
	/* Has the probes copy a chain into every later sample, of this process and of its forks. */
	int (*set_recipe)(struct runtime_process *process, enum recipe_slot slot,
			  const struct recipe *recipe);
	/* Tells the user, once however often the same text is given. */
	void (*note)(struct runtime_process *process, const struct error *text);
	/* Its jitdump or perf map, for the caller to close. -ENOENT without one; other errors are refusals.
	 */
	int (*open_code_file)(struct runtime_process *process);
};

struct runtime_frame {
	const char *function;
	const char *file;	   /* NULL when it is not known */
	uint32_t line, start_line; /* 0 when they are not known */
	/*
	 * For a frame of a chain: an address in the stack frame of the native function that interprets it,
	 * which gives way to it. With 0, it runs in the same one as its caller.
	 */
	uint64_t anchor;
	/* In place of an anchor: it is the outermost frame that one call of the interpreter's loop runs. */
	bool is_entry;
};

/* The sample in hand. The add functions copy their strings, and fail only with -ENOMEM. */
struct runtime_sample {
	struct runtime_process *process;
	const struct snapshot *snapshot;
	/* Leaf first. Frames past the limit of depth are dropped, and the stack is marked as cut. */
	int (*add_frame)(struct runtime_sample *sample, const struct runtime_frame *frame);
	int (*add_label)(struct runtime_sample *sample, const char *key, const char *value);
	/* Whether the address follows a call instruction in a mapped file. */
	bool (*can_return_to)(struct runtime_sample *sample, uint64_t pc);
	/* Whether the address is in code that no file holds. */
	bool (*is_anonymous)(struct runtime_sample *sample, uint64_t pc);
};

/* The name of a frame that is there but cannot be read: a wild pointer, a loop, or metadata since freed. */
#define RUNTIME_UNREADABLE "[unreadable]"

/* One frame of the native stack, before the unwinder looks for a rule. */
struct runtime_place {
	struct registers registers;
	bool is_call;	      /* the pc is a return address */
	bool is_anonymous;    /* the code is in no file */
	uint64_t own_address; /* in the runtime's own file, wherever that is mapped; 0 in any other */

	/* A module that steps may set these. */
	bool keeps_native_frame;
	bool came_by_frame_pointer; /* so the caller's own rule may know its sp better */
};

enum runtime_step {
	RUNTIME_NOT_MINE,    /* nothing was added or changed: the unwinder goes on as for native code */
	RUNTIME_NAMED,	     /* frames were added in place of this one, and the unwinder finds the caller */
	RUNTIME_STEPPED,     /* any frames were added, and `registers` are the caller's */
	RUNTIME_INTERRUPTED, /* the same, but their pc is that of an instruction yet to run */
	RUNTIME_LOST,	     /* any frames were added, and the caller is not known */
	RUNTIME_AT_ROOT,
};

/* What a native frame is to an interpreter. */
enum native_role {
	NATIVE_FOREIGN, /* in another file */
	NATIVE_HELPER,
	NATIVE_LOOP,	    /* runs the frames up to one that `is_entry`, and gives way to them */
	NATIVE_INSIDE_LOOP, /* gives way too: a part of the loop, or what a JIT compiled */
};

/* Hooks that a runtime has no use for are NULL. Those that return int may fail with -ENOMEM. */
struct runtime {
	const char *name;    /* as users know it, for notes: "Python" */
	const char *mapping; /* the mapping of its frames in a profile, "[python]", or NULL if it adds none */
	bool needs_memory;   /* otherwise `read` fails, and no recipe is taken */
	/*
	 * A fork shares its parent's state, and is not attached afresh. Once it has gone, `read` gives the
	 * parent's memory, so the module must check what it reads against what the sample copied.
	 */
	bool is_inherited;
	/* Leaves out whatever started the interpreter, which its JIT's code would hide from some samples
	 * only. */
	bool starts_at_source;

	/* Whether a library is worth opening, by its base name. An executable always is. */
	bool (*may_be_in)(const char *name);
	/* Whether the file holds this runtime, of any version. It is asked once a file, and must be quick. */
	bool (*recognise)(struct module *module, const char *path);

	/*
	 * Called soon after a process maps that file. -EAGAIN says that the runtime has not started yet, and
	 * it is asked again at growing intervals. After any other failure the process keeps its native
	 * frames. `error` then becomes a note, so it should say why, as in "version 3.99 is not supported".
	 */
	int (*attach)(struct runtime_process *process, const struct runtime_file *file, void **ret_state,
		      struct error *error);
	void (*detach)(void *state);

	/* For frames on the native stack. It is offered each frame, leaf first, and returns a runtime_step.
	 */
	int (*step)(void *state, struct runtime_sample *sample, struct runtime_place *place);
	/* For what a recipe copied: adds the chain's frames, or labels. It is called once for each sample. */
	int (*decode)(void *state, struct runtime_sample *sample);
	/* For a native frame in the runtime's own file. Without it, they are all helpers. */
	enum native_role (*role_of)(const void *state, uint64_t pc);
};

/* Every module, in the order in which each is offered a frame. The table is in table.c, and ends in NULL. */
extern const struct runtime *const runtime_table[];

/* Where the file's variable is in the process, or 0. An executable that uses a library's takes it over. */
uint64_t runtime_variable(struct runtime_process *process, const struct runtime_file *file, const char *name);

static inline int runtime_read(struct runtime_process *process, uint64_t address, void *out, size_t size)
{
	return process->read(process, address, out, size);
}

/* 0 for a word that cannot be read. */
static inline uint64_t runtime_word(struct runtime_process *process, uint64_t address)
{
	uint64_t word;

	return runtime_read(process, address, &word, sizeof(word)) < 0 ? 0 : word;
}
