#include "ptop/worker/axis_profile.h"

#include <math.h>

#include "ptop/worker/locks.h"
#include "ptop/worker/naming.h"

#define NOT_COPIED 0
#define UNKNOWN_WAITS_SHARE_MAX 0.01

static const struct sample_type {
	const char *name, *unit;
	bool is_default;
} sample_types[AXIS_COUNT][AXIS_VALUES_MAX] = {
	[AXIS_CPU] = { { "samples", "count" }, { "cpu", "nanoseconds", true } },
	[AXIS_OFFCPU] = { { "off_cpu", "nanoseconds", true } },
	[AXIS_LOCK] = { { "delay", "nanoseconds", true } },
	[AXIS_ALLOC] = { { "alloc_objects", "count" }, { "alloc_space", "bytes", true } },
	[AXIS_INUSE] = { { "inuse_objects", "count" }, { "inuse_space", "bytes", true } },
	[AXIS_SYSCALL] = { { "calls", "count", true }, { "errors", "count" }, { "latency", "nanoseconds" } },
	[AXIS_IO] = { { "operations", "count", true }, { "bytes", "bytes" } },
	[AXIS_FAULT] = { { "faults", "count", true } },
	[AXIS_EVENT] = { { "events", "count", true } },
};

struct builder {
	const struct ledger *ledger;
	const struct names *names;
	struct profile *profile;
	uint32_t *copies; /* by location of `names`: its id here, plus one */
	vec_of(uint32_t) stack;
	size_t kernel_depth;
	struct intern classified; /* pairs of stacks */
	vec_of(uint8_t) wait_kinds;
	double carried[AXIS_VALUES_MAX]; /* what rounding has left over, so that totals stay right */
};

static void builder_free(struct builder *builder)
{
	profile_free(builder->profile);
	free(builder->copies);
	vec_free(&builder->stack);
	intern_free(&builder->classified);
	vec_free(&builder->wait_kinds);
}

static int describe(struct profile *profile, enum axis axis, uint64_t period_ns,
		    const struct window_totals *window)
{
	size_t default_type = 0;

	for (size_t i = 0; i < AXIS_VALUES_MAX && sample_types[axis][i].name; i++) {
		if (profile_add_type(profile, sample_types[axis][i].name, sample_types[axis][i].unit) < 0)
			return -ENOMEM;
		default_type = sample_types[axis][i].is_default ? i : default_type;
	}
	profile->default_type = default_type;
	profile->period_type = profile->types[default_type];
	profile->period = axis == AXIS_CPU ? period_ns : 1;
	profile->time_ns = window->start_unix_ns;
	profile->duration_ns = window->duration_ns;
	return 0;
}

static int append_location(struct builder *builder, int location)
{
	return location < 0 ? location : vec_push(&builder->stack, location);
}

static int append_stack(struct builder *builder, uint32_t id)
{
	size_t depth;
	const uint32_t *sites = stacks_get(&builder->ledger->stacks, id, &depth);
	int result = 0;

	for (size_t i = 0; result == 0 && i < depth; i++) {
		uint32_t original = builder->names->locations.items[sites[i]];

		if (original == NO_LOCATION)
			continue;

		uint32_t *copy = &builder->copies[original];

		if (*copy == NOT_COPIED)
			*copy = MAX(profile_copy_location(builder->profile, builder->names->profile,
							  original),
				    -1) +
				1;
		result = append_location(builder, *copy == NOT_COPIED ? -ENOMEM : (int)*copy - 1);
	}
	return result;
}

static int append_leaf(struct builder *builder, struct leaf leaf)
{
	char name[LEAF_NAME_SIZE];
	int mapping = profile_add_mapping(builder->profile, MAPPING_BEHAVIOUR, "");

	leaf_name(leaf, name);
	return append_location(builder, mapping < 0 ? mapping
						    : profile_add_named_location(builder->profile, mapping,
										 name, strlen(name)));
}

static int build_stack(struct builder *builder, const struct cell *cell)
{
	builder->stack.count = 0;

	int result = cell->leaf.kind ? append_leaf(builder, cell->leaf)
				     : append_stack(builder, cell->stacks.kernel);

	builder->kernel_depth = builder->stack.count;
	return result ?: append_stack(builder, cell->stacks.user);
}

static int add_label(struct profile *profile, struct profile_label *labels, size_t *count, const char *key,
		     const char *text, size_t length, int64_t number)
{
	if (!length && !number)
		return 0;

	int key_id = profile_add_string(profile, key), text_id = profile_add_text(profile, text, length);

	labels[(*count)++] = (struct profile_label){ key_id, text_id, number };
	return key_id < 0 || text_id < 0 ? -ENOMEM : 0;
}

static int add_labels(struct profile *profile, const struct stacks *stacks, const struct cell *cell)
{
	const char *error = cell->error ? strerrorname_np(cell->error) ?: "unknown" : "";
	struct profile_label labels[SAMPLE_LABELS_MAX + 3];
	size_t count = 0, size;
	const char *key = stacks_labels(stacks, cell->stacks.labels, &size), *value;

	for (size_t at = 0; at < size; at = value + strlen(value) + 1 - key) {
		value = key + at + strlen(key + at) + 1;
		if (add_label(profile, labels, &count, key + at, value, strlen(value), 0) < 0)
			return -ENOMEM;
	}
	return add_label(profile, labels, &count, LABEL_THREAD_NAME, cell->thread_name, strnlen(cell->thread_name, THREAD_NAME_SIZE), 0) ?:
		add_label(profile, labels, &count, LABEL_ERRNO, error, strlen(error), 0) ?:
		add_label(profile, labels, &count, LABEL_BATCH, "", 0, cell->batch) ?: profile_add_labels(profile, labels, count);
}

/* Of the stack that has just been built. Many cells share one, and matching its names is slow. */
static int classify_wait(struct builder *builder, const struct cell *cell)
{
	const uint32_t *stack = builder->stack.items;
	size_t kernel_depth = builder->kernel_depth;
	struct stack_pair unlabelled = { cell->stacks.kernel, cell->stacks.user };
	int id = intern_add(&builder->classified, &unlabelled, sizeof(unlabelled));

	if (id < 0 || ((size_t)id == builder->wait_kinds.count &&
		       vec_push(&builder->wait_kinds,
				locks_classify(builder->profile, stack, kernel_depth, stack + kernel_depth,
					       builder->stack.count - kernel_depth)) < 0))
		return -ENOMEM;
	return builder->wait_kinds.items[id];
}

static int add_sample(struct builder *builder, const struct cell *cell, const double *estimates, double scale)
{
	int labels = add_labels(builder->profile, &builder->ledger->stacks, cell);
	int64_t values[AXIS_VALUES_MAX];

	for (size_t i = 0; i < AXIS_VALUES_MAX; i++) {
		double exact = estimates[i] ? estimates[i] * scale + builder->carried[i] : 0;

		values[i] = MIN(round(exact), 0x1p53);
		builder->carried[i] = estimates[i] ? exact - round(exact) : builder->carried[i];
	}
	/* A sample is counted as it was taken, and its time stands for the lost ones too. */
	if (cell->axis == AXIS_CPU) {
		values[0] = estimates[0];
		values[1] = estimates[0] * scale * builder->profile->period;
	}
	return labels < 0 ? labels
			  : MIN(profile_add_sample(builder->profile, builder->stack.items,
						   builder->stack.count, labels, values),
				0);
}

static int add_cells(struct builder *builder, struct axis_report *report)
{
	const struct ledger *ledger = builder->ledger;
	enum axis booked_as = report->axis == AXIS_LOCK ? AXIS_OFFCPU : report->axis;
	uint64_t taken = report->samples, unknown_waits = 0;
	double scale = 1 + (double)report->lost / MAX(taken, 1);

	report->samples = 0;
	for (size_t id = 0; id < ledger->totals.count; id++) {
		const struct cell *cell = ledger_cell(ledger, id);
		const struct cell_totals *totals = &ledger->totals.items[id];

		if (cell->axis != booked_as || totals->is_from_runtime)
			continue;

		int kind = build_stack(builder, cell)
				   ?: report->axis == AXIS_LOCK ? classify_wait(builder, cell)
								: WAIT_LOCK;

		if (kind < 0 || (kind == WAIT_LOCK && add_sample(builder, cell, totals->values, scale) < 0))
			return -ENOMEM;
		unknown_waits += kind == WAIT_UNKNOWN ? totals->samples : 0;
		report->samples += kind == WAIT_LOCK ? totals->samples : 0;
		report->truncated +=
			kind == WAIT_LOCK && stacks_is_truncated(&ledger->stacks, cell->stacks.user)
				? totals->samples
				: 0;
	}
	report->effective_samples = MIN(ledger_effective_samples(ledger, booked_as), report->samples);
	if (unknown_waits > taken * UNKNOWN_WAITS_SHARE_MAX)
		axis_degrade(
			report, AXIS_PARTIAL,
			"some threads wait in code that has no symbols, where a lock cannot be told from an idle wait");
	return 0;
}

static int add_runtime_cells(struct builder *builder, struct axis_report *report)
{
	const struct ledger *ledger = builder->ledger;

	for (size_t id = 0; id < ledger->totals.count; id++) {
		const struct cell *cell = ledger_cell(ledger, id);
		const struct cell_totals *totals = &ledger->totals.items[id];

		if (cell->axis != report->axis || !totals->is_from_runtime)
			continue;
		if (build_stack(builder, cell) < 0 || add_sample(builder, cell, totals->values, 1) < 0)
			return -ENOMEM;
		report->samples += totals->samples;
		report->effective_samples += totals->samples;
		if (stacks_is_truncated(&ledger->stacks, cell->stacks.user))
			report->truncated += totals->samples;
	}
	return 0;
}

int axis_profile_build(const struct ledger *ledger, const struct names *names, const struct binary *program,
		       const struct window_totals *window, struct axis_report *report, struct profile **ret)
{
	auto_release(builder_free) struct builder builder = {
		ledger, names,
		.copies = calloc(intern_count(&names->profile->locations) + 1, sizeof(uint32_t))
	};

	/* The main executable's mapping comes first. */
	if (!builder.copies || profile_new(&builder.profile) < 0 ||
	    describe(builder.profile, report->axis, ledger->period_ns, window) < 0 ||
	    (program && naming_add_mapping(builder.profile, program) < 0) ||
	    (!(ledger->runtime_only_axes & AXIS_BIT(report->axis)) && add_cells(&builder, report) < 0) ||
	    add_runtime_cells(&builder, report) < 0)
		return -ENOMEM;
	*ret = take_pointer(builder.profile);
	return 0;
}
