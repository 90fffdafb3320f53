#include "ptop/worker/survey.h"

enum family {
	GLIBC = 1,
	MUSL = 2,
	JEMALLOC = 4, /* or a program's own */
	TCMALLOC = 8,
	REPLACEMENT = JEMALLOC | TCMALLOC,
	HOTSPOT = 16,
	ANY = GLIBC | MUSL | REPLACEMENT,
};

/*
 * A function is left out of a family in which it calls another that is listed: musl's calloc and memalign,
 * tcmalloc's posix_memalign and libstdc++'s operator new. Rust calls malloc, or jemalloc under a prefix.
 */
static const struct {
	const char *name;
	enum heap_role role;
	enum family families;
} functions[] = {
	{ "malloc", HEAP_MALLOC, ANY },
	{ "free", HEAP_FREE, ANY },
	{ "realloc", HEAP_REALLOC, ANY },
	{ "aligned_alloc", HEAP_MEMALIGN, ANY },
	{ "calloc", HEAP_CALLOC, GLIBC | REPLACEMENT },
	{ "memalign", HEAP_MEMALIGN, GLIBC | REPLACEMENT },
	{ "posix_memalign", HEAP_POSIX_MEMALIGN, GLIBC | JEMALLOC },
	{ "_Znwm", HEAP_NEW, REPLACEMENT },
	{ "_Znam", HEAP_NEW, REPLACEMENT },
	{ "_ZnwmRKSt9nothrow_t", HEAP_NEW, REPLACEMENT },
	{ "_ZnamRKSt9nothrow_t", HEAP_NEW, REPLACEMENT },
	{ "_ZnwmSt11align_val_t", HEAP_NEW, REPLACEMENT },
	{ "_ZnamSt11align_val_t", HEAP_NEW, REPLACEMENT },
	{ "mallocx", HEAP_MALLOC, REPLACEMENT },
	{ "rallocx", HEAP_REALLOC, REPLACEMENT },
	{ "dallocx", HEAP_FREE, REPLACEMENT },
	{ "sdallocx", HEAP_FREE, REPLACEMENT },
	{ "_rjem_malloc", HEAP_MALLOC, REPLACEMENT },
	{ "_rjem_calloc", HEAP_CALLOC, REPLACEMENT },
	{ "_rjem_realloc", HEAP_REALLOC, REPLACEMENT },
	{ "_rjem_mallocx", HEAP_MALLOC, REPLACEMENT },
	{ "_rjem_rallocx", HEAP_REALLOC, REPLACEMENT },
	{ "_rjem_sdallocx", HEAP_FREE, REPLACEMENT },
	/* The VM tells its flight recorder of each slow allocation, whether or not that is recording. */
	{ "_ZN11AllocTracer27send_allocation_in_new_tlabEP5KlassPP12HeapWordImplmmP10JavaThread",
	  HEAP_JAVA_BUFFER, HOTSPOT },
	{ "_ZN11AllocTracer28send_allocation_outside_tlabEP5KlassPP12HeapWordImplmP10JavaThread",
	  HEAP_JAVA_OBJECT, HOTSPOT },
};

/* These tell the families apart, and follow the functions in the search. */
enum marker {
	MARKER_GLIBC = ARRAY_SIZE(functions),
	MARKER_LIBC,
	MARKER_JEMALLOC,
	MARKER_TCMALLOC,
	MARKER_RUST_JEMALLOC,
	MARKER_HOTSPOT,
	NAME_COUNT,
};

_Static_assert(ARRAY_SIZE(functions) <= ALLOCATOR_FUNCTIONS_MAX, "an allocator may have them all");

bool survey_may_hold_allocator(const char *path)
{
	const char *name = basename(path);

	return starts_with(name, "libc.") || starts_with(name, "libc-") || starts_with(name, "ld-musl") ||
	       strstr(name, "malloc") || starts_with(name, "libjvm.so");
}

static enum family family_of(const uint64_t *offsets)
{
	if (offsets[MARKER_HOTSPOT])
		return HOTSPOT;
	if (offsets[MARKER_JEMALLOC] || offsets[MARKER_RUST_JEMALLOC])
		return JEMALLOC;
	if (offsets[MARKER_TCMALLOC])
		return TCMALLOC;
	if (offsets[MARKER_GLIBC])
		return GLIBC;
	/* An operator new without a malloc beside it is a wrapper. */
	return offsets[MARKER_LIBC] ? MUSL : offsets[0] ? JEMALLOC : 0;
}

static bool is_listed(const struct allocator *allocator, uint64_t file_offset)
{
	for (size_t i = 0; i < allocator->count; i++)
		if (allocator->functions[i].file_offset == file_offset)
			return true;
	return false;
}

bool survey_allocator(const struct binary *binary, struct allocator *ret)
{
	const char *names[NAME_COUNT] = {
		[MARKER_GLIBC] = "__libc_mallopt",
		[MARKER_LIBC] = "__libc_start_main",
		[MARKER_JEMALLOC] = "mallctl",
		[MARKER_TCMALLOC] = "tc_malloc",
		[MARKER_RUST_JEMALLOC] = "_rjem_mallctl",
		[MARKER_HOTSPOT] = "AsyncGetCallTrace",
	};
	uint64_t offsets[NAME_COUNT];
	uint8_t code[ARCH_PROBED_SIZE];

	for (size_t i = 0; i < ARRAY_SIZE(functions); i++)
		names[i] = functions[i].name;
	module_find_functions(binary->module, names, NAME_COUNT, offsets);

	enum family family = family_of(offsets);

	*ret = (struct allocator){ .file = binary->file };
	for (size_t i = 0; i < ARRAY_SIZE(functions); i++) {
		enum heap_role role = functions[i].role;

		if (!(functions[i].families & family) || !offsets[i] || is_listed(ret, offsets[i]) ||
		    pread(binary->fd, code, sizeof(code), offsets[i]) != sizeof(code))
			continue;
		ret->functions[ret->count++] = (struct allocator_function){
			offsets[i], role | (family == GLIBC && role != HEAP_FREE ? HEAP_FORWARDS : 0),
			arch_probe_is_stepped(code)
		};
	}
	return ret->count > 0;
}
