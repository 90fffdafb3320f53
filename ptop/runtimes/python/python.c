#include "ptop/runtimes/python/python.h"

#include "ptop/runtimes/chain.h"
#include "ptop/runtimes/python/frames.h"
#include "ptop/runtimes/thread_local.h"

#define RELEASE_CANDIDATE 0xc
#define THREADS_TRIED_MAX 64

enum symbol {
	SYMBOL_RUNTIME,
	SYMBOL_CODE_TYPE,
	SYMBOL_LOOP,
	SYMBOL_COLD_LOOP, /* the part that the compiler moved away; a stripped file does not name it */
	SYMBOL_COUNT,
};

static const char *const symbol_names[SYMBOL_COUNT] = { "_PyRuntime", "PyCode_Type",
							"_PyEval_EvalFrameDefault",
							"_PyEval_EvalFrameDefault.cold" };

struct python {
	struct python_frames frames;
	struct module_symbol symbols[SYMBOL_COUNT];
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
	static const char *const name = "Py_Version";
	struct module_symbol symbol;
	uint32_t version = 0;

	if (!module_exports(module, name))
		return module_exports(module, "Py_NewRef")	   ? 0x030a00f0
		       : module_exports(module, "PyFrame_GetCode") ? 0x030900f0
								   : 0;
	module_find_symbols(module, &name, 1, &symbol);
	module_read(module, symbol.address, &version, sizeof(version));
	return version;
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

static uint64_t address_of(const struct python *python, enum symbol symbol)
{
	return python->bias + python->symbols[symbol].address;
}

static uint64_t first_thread(struct runtime_process *process, const struct python *python)
{
	const struct python_layout *layout = python->frames.layout;
	uint64_t runtime = address_of(python, SYMBOL_RUNTIME), interpreter_at = layout->runtime_interpreter,
		 threads_at = layout->interpreter_threads;

	if (layout->minor >= 13) {
		interpreter_at = runtime_word(process, runtime + interpreter_at);
		threads_at = runtime_word(process, runtime + threads_at);
	}
	return runtime_word(process, runtime_word(process, runtime + interpreter_at) + threads_at);
}

/* Each thread has its state under a pthread key, whether or not it holds the GIL. */
static int hop_to_thread(struct runtime_process *process, const struct python *python, struct recipe *recipe,
			 struct error *error)
{
	const struct python_layout *layout = python->frames.layout;
	uint64_t thread = first_thread(process, python);
	int result = -ENOENT;

	/* A program may link the interpreter and never start it. */
	if (!thread)
		return -EAGAIN;
	for (int tried = 0; thread && result == -ENOENT && tried < THREADS_TRIED_MAX; tried++) {
		result = thread_local_key(process, runtime_word(process, thread + layout->thread_id), thread,
					  recipe);
		thread = runtime_word(process, thread + layout->thread_next);
	}
	if (result == -ENOENT)
		return error_set(error, -EAGAIN, "no pthread key holds a thread's state");
	return result < 0 ? error_set(error, result, "its C library is not known") : 0;
}

/* A build with other options, such as --with-trace-refs, has larger objects. */
static bool has_layout(struct module *module, const struct python *python)
{
	const struct python_layout *layout = python->frames.layout;
	uint64_t code_size = 0;

	module_read(module, python->symbols[SYMBOL_CODE_TYPE].address + PYTHON_BASIC_SIZE_AT(layout),
		    &code_size, sizeof(code_size));
	return python->symbols[SYMBOL_RUNTIME].is_defined && code_size == (uint64_t)layout->code_size;
}

static int attach(struct runtime_process *process, const struct runtime_file *file, void **ret_state,
		  struct error *error)
{
	auto_free struct python *python = calloc(1, sizeof(*python));
	struct recipe recipe = {};
	int result = python ? find_layout(file->module, &python->frames.layout, error) : -ENOMEM;

	if (result < 0)
		return result;
	python->bias = file->bias;
	module_find_symbols(file->module, symbol_names, SYMBOL_COLD_LOOP, python->symbols);
	if (!has_layout(file->module, python))
		return error_set(error, -ENOTSUP,
				 "this build of version 3.%d is not laid out as the usual one is",
				 python->frames.layout->minor);
	if ((result = hop_to_thread(process, python, &recipe, error)) < 0)
		return result;
	/* It takes a search of every symbol, and later versions say where their loops are. */
	if (python->frames.layout->minor <= 10)
		module_find_symbols(file->module, symbol_names, SYMBOL_COUNT, python->symbols);
	python->frames.code_type = address_of(python, SYMBOL_CODE_TYPE);
	python_frames_describe(&python->frames, &recipe);
	if ((result = process->set_recipe(process, RECIPE_FRAMES, &recipe)) < 0)
		return result;
	*ret_state = take_pointer(python);
	return 0;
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

	return module_symbol_holds(&python->symbols[SYMBOL_LOOP], pc - python->bias) ||
			       module_symbol_holds(&python->symbols[SYMBOL_COLD_LOOP], pc - python->bias)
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
