#include "ptop/runtimes/python/python.h"

#include "ptop/runtimes/python/frames.h"
#include "ptop/runtimes/thread_local.h"

#define RELEASE_CANDIDATE 0xc
#define THREADS_TRIED_MAX 64

/* The second is the part that the compiler moved away, which a stripped file does not name. */
static const char *const loop_names[] = { "_PyEval_EvalFrameDefault", "_PyEval_EvalFrameDefault.cold" };

struct python {
	struct python_frames frames;
	struct module_symbol loops[ARRAY_SIZE(loop_names)];
	uint64_t bias;
};

static bool may_be_in(const char *name)
{
	return starts_with(name, "libpython");
}

static bool recognise(struct module *module, const char *path)
{
	(void)path;
	return module_exports(module, "PyEval_EvalCode");
}

/* As PY_VERSION_HEX. Before 3.11 no variable has it, so a release is known by a function that it added. */
static uint32_t version_of(struct module *module)
{
	uint32_t version;

	if (module_read_export(module, "Py_Version", 0, &version, sizeof(version)))
		return version;
	return module_exports(module, "Py_NewRef")	   ? 0x030a00f0
	       : module_exports(module, "PyFrame_GetCode") ? 0x030900f0
							   : 0;
}

static int find_layout(struct module *module, const struct python_layout **ret, struct error *error)
{
	uint32_t version = version_of(module), major = version >> 24, minor = version >> 16 & 0xff;
	const struct python_layout *layout =
		major == 3 ? python_layout_find(minor, module_exports(module, "_Py_DecRefShared")) : NULL;

	if (!version)
		return error_set(error, -ENOTSUP, "versions before 3.9 are not supported");
	if (!layout)
		return error_set(error, -ENOTSUP, "version %u.%u is not supported", major, minor);
	if ((version >> 4 & 0xf) < RELEASE_CANDIDATE)
		return error_set(error, -ENOTSUP, "the alphas and betas of version %u.%u are not supported",
				 major, minor);
	*ret = layout;
	return 0;
}

static uint64_t first_thread(struct runtime_process *process, const struct python_layout *layout,
			     uint64_t runtime)
{
	uint64_t interpreters_at = layout->runtime_interpreter, threads_at = layout->interpreter_threads;

	if (layout->minor >= 13) {
		interpreters_at = runtime_word(process, runtime + interpreters_at);
		threads_at = runtime_word(process, runtime + threads_at);
	}
	return runtime_word(process,
			    runtime_word(process, runtime + interpreters_at + PYTHON_MAIN_INTERPRETER_AT) +
				    threads_at);
}

/* Each thread has its state under a pthread key, whether or not it holds the GIL. */
static int hop_to_thread(struct runtime_process *process, const struct runtime_file *file,
			 const struct python_layout *layout, struct recipe *recipe, struct error *error)
{
	uint64_t thread = first_thread(process, layout, runtime_variable(process, file, "_PyRuntime"));
	int result = -ENOENT;

	/* A program may link the interpreter and never start it. */
	if (!thread)
		return -EAGAIN;
	for (int tried = 0; thread && result == -ENOENT && tried < THREADS_TRIED_MAX; tried++) {
		result = thread_local_key(process, runtime_word(process, thread + layout->thread_id), thread,
					  recipe);
		thread = runtime_word(process, thread + layout->thread_next);
	}
	return result < 0 ? error_set(error, -EAGAIN,
				      "its threads' states are not where glibc or musl would keep them")
			  : 0;
}

/* A build with other options, such as --with-trace-refs, has larger objects. */
static bool has_layout(struct module *module, const struct python_layout *layout)
{
	uint64_t code_size;

	return module_read_export(module, "PyCode_Type", PYTHON_BASIC_SIZE_AT(layout), &code_size,
				  sizeof(code_size)) &&
	       code_size == (uint64_t)layout->code_size;
}

static int attach(struct runtime_process *process, const struct runtime_file *file, void **ret_state,
		  struct error *error)
{
	const struct python_layout *layout;
	struct recipe recipe = {};
	int result = find_layout(file->module, &layout, error);

	if (result == 0 && !has_layout(file->module, layout))
		return error_set(error, -ENOTSUP,
				 "this build of version 3.%d is not laid out as the usual one is",
				 layout->minor);
	if (result < 0 || (result = hop_to_thread(process, file, layout, &recipe, error)) < 0)
		return result;

	auto_free struct python *python = malloc(sizeof(*python));

	if (!python)
		return -ENOMEM;
	*python = (struct python){ { layout, runtime_variable(process, file, "PyCode_Type") },
				   .bias = file->bias };
	/* The cold part takes a search of every symbol, and later versions say where their loops are. */
	module_find_symbols(file->module, loop_names, layout->minor <= 10 ? 2 : 1, python->loops);
	python_frames_describe(&python->frames, &recipe);
	result = process->set_recipe(process, RECIPE_FRAMES, &recipe);
	if (result == 0)
		*ret_state = take_pointer(python);
	return result;
}

static void detach(void *state)
{
	struct python *python = state;

	cache_free(&python->frames.codes);
	free(python);
}

static int decode(void *state, struct runtime_sample *sample)
{
	return python_frames_decode(&((struct python *)state)->frames, sample);
}

static enum native_role role_of(const void *state, uint64_t pc)
{
	const struct python *python = state;

	return module_symbol_holds(&python->loops[0], pc - python->bias) ||
			       module_symbol_holds(&python->loops[1], pc - python->bias)
		       ? NATIVE_LOOP
		       : NATIVE_HELPER;
}

const struct runtime python_runtime = {
	.name = "Python",
	.mapping = "[python]",
	.needs_memory = true,
	.is_inherited = true,
	.may_be_in = may_be_in,
	.recognise = recognise,
	.attach = attach,
	.detach = detach,
	.decode = decode,
	.role_of = role_of,
};
