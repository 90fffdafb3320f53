#include "ptop/runtimes/jit/jit.h"

#include "ptop/runtimes/jit/code_file.h"

/* A file that is missing is asked for again after this part of the time so far. */
#define RETRY_DIVISOR 8
#define RETRY_MAX_NS NS_PER_SEC

#define ERLANG_PROGRAM "beam.smp"
#define WORD sizeof(uint64_t)

struct jit {
	struct code_file file;
	uint64_t attached_ns, retry_ns;
	int problem;   /* why there is no file */
	bool is_spent; /* there was one, and it is of no more use */
	bool is_erlang;
};

static const struct {
	const char *file, *name, *setting;
} known_runtimes[] = {
	{ "libcoreclr.so", ".NET", "DOTNET_PerfMapEnabled=1 in its environment" },
	{ ERLANG_PROGRAM, "Erlang", "ERL_FLAGS='+JPperf true' in its environment" },
	{ "deno", "Deno", "--v8-flags=--perf-basic-prof,--interpreted-frames-native-stack" },
	{ "libjulia-internal.so*", "Julia", "ENABLE_JITPROFILING=1 in its environment" },
	{ "wasmtime", "WebAssembly", "--profile=perfmap" },
	{ "libwasmtime.so", "WebAssembly", "Wasmtime's profiling strategy set to perfmap" },
};

static const char *refusal(int problem)
{
	switch (problem) {
	case -ESTALE:
		return "it is older than the process";
	case -EPERM:
		return "it does not belong to the process's user";
	case -EACCES:
		return "the process's user may not read it, or ptop's security policy forbids it";
	case -EMLINK:
		return "it has more than one link";
	case -ENODATA:
		return "it is not a regular file";
	case -EFBIG:
		return "it is over 256 MiB, or there are too many names to keep";
	case -EBADMSG:
		return "it is damaged";
	}
	return strerror(-problem);
}

static void explain(struct runtime_process *process, int problem)
{
	struct runtime_file file;
	struct error note;

	if (problem == -ESRCH)
		return;
	if (problem != -ENOENT) {
		error_format(&note, "compiled code is not named from the process's perf map or jitdump: %s",
			     refusal(problem));
		process->note(process, &note);
	}
	for (size_t i = 0; (problem == -ENOENT || problem == -ESTALE) && i < ARRAY_SIZE(known_runtimes);
	     i++) {
		if (!process->find_file(process, known_runtimes[i].file, &file))
			continue;
		error_format(
			&note,
			"%s functions are not named, since the process writes no perf map: start it with %s",
			known_runtimes[i].name, known_runtimes[i].setting);
		process->note(process, &note);
	}
}

/* Of a process that has gone, the last answer stands. */
static void open_file(struct jit *jit, struct runtime_process *process)
{
	jit->file.fd = process->open_code_file(process);
	if (jit->file.fd != -ESRCH || !jit->problem)
		jit->problem = MIN(jit->file.fd, 0);
}

static void catch_up(struct jit *jit, struct runtime_process *process)
{
	if (jit->file.fd < 0 && !jit->is_spent)
		open_file(jit, process);
	if (jit->file.fd >= 0 && (jit->problem = code_file_update(&jit->file)) < 0) {
		code_file_close(&jit->file);
		jit->is_spent = true;
	}
}

static void prepare(struct jit *jit, struct runtime_process *process, uint64_t sample_ns)
{
	if (sample_ns < (jit->problem ? jit->retry_ns : jit->file.read_ns))
		return;
	catch_up(jit, process);
	if (!jit->problem)
		return;

	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	jit->retry_ns = now_ns + MIN((now_ns - jit->attached_ns) / RETRY_DIVISOR, RETRY_MAX_NS);
	explain(process, jit->problem);
}

/*
 * Until a function has made its frame, the frame pointer would lead past its caller. That lasts for two
 * instructions, but Erlang runs them for each turn of a loop. Its stack holds no stale return address, so
 * there the stack alone can tell.
 */
static bool leave_unframed(const struct jit *jit, const struct code *code, const struct snapshot *snapshot,
			   struct registers *registers)
{
	uint64_t *values = registers->values, at = values[ARCH_SP], word;

	if (ARCH_RETURN_ADDRESS != ARCH_PC || !snapshot_read(snapshot, at, &word))
		return false;

	bool has_pushed = word == values[ARCH_FP];

	at += has_pushed ? WORD : 0;
	if ((!jit->is_erlang && values[ARCH_PC] != code->start + has_pushed) ||
	    !snapshot_read(snapshot, at, &word) ||
	    !code_map_find(&jit->file.map, word - 1, snapshot->header.time_ns))
		return false;
	values[ARCH_PC] = word;
	values[ARCH_SP] = at + WORD;
	return true;
}

/* An Erlang process has a stack of its own, and the scheduler's frame pointer leads into that one. */
static bool is_erlang_root(const char *function)
{
	return equals(function, "erts_beamasm:normal_exit/0") || equals(function, "global::process_main");
}

static int step(void *state, struct runtime_sample *sample, struct runtime_place *place)
{
	uint64_t address = place->registers.values[ARCH_PC] - place->is_call;
	uint64_t time_ns = sample->snapshot->header.time_ns;
	struct jit *jit = state;
	const struct code_map *map = &jit->file.map;

	if (!place->is_anonymous)
		return RUNTIME_NOT_MINE;
	prepare(jit, sample->process, time_ns);

	const struct code *code = code_map_find(map, address, time_ns);

	if (!code)
		return RUNTIME_NOT_MINE;

	struct runtime_frame frame = { intern_key(&map->strings, code->function),
				       intern_key(&map->strings, code->file),
				       code_map_line(map, code, address), code->start_line };

	if (sample->add_frame(sample, &frame) < 0)
		return -ENOMEM;
	if (jit->is_erlang && is_erlang_root(frame.function))
		return RUNTIME_AT_ROOT;
	return !place->is_call && leave_unframed(jit, code, sample->snapshot, &place->registers)
		       ? RUNTIME_STEPPED
		       : RUNTIME_NAMED;
}

static int attach(struct runtime_process *process, const struct runtime_file *file, void **ret_state,
		  struct error *error)
{
	struct jit *jit = malloc(sizeof(*jit));
	struct runtime_file erlang;

	(void)file, (void)error;
	if (!jit)
		return -ENOMEM;
	*jit = (struct jit){ .attached_ns = clock_ns(CLOCK_MONOTONIC),
			     .is_erlang = process->find_file(process, ERLANG_PROGRAM, &erlang) };
	open_file(jit, process);
	*ret_state = jit;
	return 0;
}

static void detach(void *state)
{
	code_file_close(&((struct jit *)state)->file);
	free(state);
}

const struct runtime jit_runtime = {
	.name = "Compiled",
	.mapping = "[jit]",
	.attach = attach,
	.detach = detach,
	.step = step,
};
