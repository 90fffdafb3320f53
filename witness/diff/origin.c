#include "witness/diff/origin.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "common/profile.h"
#include "witness/diff/frame_name.h"

#define MATCH_LIMIT 100000
#define MATCH_HEAP_LIMIT_KIB 8192

enum pattern {
	PATTERN_LIBRARY_NAME,
	PATTERN_LIBRARY_PATH,
	PATTERN_USUALLY_SHARED,
	PATTERN_QUALIFIED_NAME,
	PATTERN_INTERPRETER,
	PATTERN_INSTALLED_SOURCE,
	PATTERN_OWN,
	PATTERN_COUNT,
};

static const char *const builtin_patterns[] = {
	[PATTERN_LIBRARY_NAME] =
		/* Go's standard library */
	"^(?:archive|bufio|bytes|cmp|compress|container|context|crypto|database|debug|encoding|errors|fmt"
	"|go|hash|html|image|index|internal|io|iter|log|maps|math|mime|net|os|path|reflect|regexp|runtime"
	"|slices|sort|strconv|strings|sync|syscall|text|time|type|unicode|unique|vendor|golang\\.org"
	"|google\\.golang\\.org)[./:](?![a-z]+/)"
	"|^(?:crypto|database|internal|net|vendor|(?:google\\.)?golang\\.org)/"
	/* The JVM and its usual frameworks, perhaps after a return type */
	"|^(?:[^ (]+ )?L?(?:javax?|jakarta|jdk|sun|kotlinx?|scala|com[./](?:sun|google|fasterxml)"
	"|io[./](?:netty|grpc|vertx)|org[./](?:apache|eclipse|hibernate|springframework))[./][^ (]*(?:\\(|$)"
	/* .NET, and Erlang's own modules and stubs */
	"|^(?:System|Microsoft|Internal|Newtonsoft)\\.[^ ]*::|^global::"
	"|^(?:erlang|erts_\\w+|erl_\\w+|init|lists|maps|ets|io|io_lib\\w*|gen|gen_\\w+|proc_lib|supervisor):[^:]"
	/* Rust and C++ */
	"|^[<&]*(?:std|core|alloc|hashbrown|tokio|serde|serde_json|hyper|boost|absl)::"
	"|^<[^:]* as (?:std|core|alloc)::|^<(?:str|char|\\[T\\])>::"
	/* The C library */
	"|^_|^(?:malloc|calloc|realloc|c?free|mem(?:cpy|move|set|cmp|chr)|str(?:len|n?cmp|n?cpy|chr|str)"
	"|v?[fs]?n?printf|qsort(?:_r)?|reg(?:comp|exec)|read|write|start_thread|clone3?|pthread_\\w+"
	"|operator (?:new|delete).*)(?:@|$)"
	/* Interpreters, as py-spy and its kin write their frames */
	"|\\((?:.*/(?:site-packages|dist-packages|node_modules|python3[.0-9]*)/|<frozen |node:"
	"|(?:asyncio|collections|concurrent|email|html|http|importlib|json|logging|re|tomllib|urllib|xml)/"
	"|(?:base64|copy|csv|dataclasses|datetime|decimal|difflib|enum|fractions|functools|gzip|hashlib|heapq"
	"|hmac|pickle|queue|random|selectors|socket|socketserver|ssl|statistics|string|textwrap|threading"
	"|uuid)\\.py)",
	[PATTERN_LIBRARY_PATH] = "^/usr/(?:local/)?(?:include|lib|lib64|go|share/go[^/]*)/|^/rustc/|^node:|^<"
				 "|^\\.\\./sysdeps/|@v[0-9]|(?:^|/)(?:vendor|third_party|site-packages"
				 "|dist-packages|node_modules|\\.cargo|\\.rustup|python3[.0-9]*)/",
	/* Only for text that has no mappings to tell it. */
	[PATTERN_USUALLY_SHARED] =
		"^(?:sqlite3|SSL_|EVP_|curl_|ZSTD_|LZ4_|pcre2_|PQ[a-z]|(?:de|in)flate(?:$|[A-Z])|(?:un)?compress2?$)",
	/* package.Function, or function (file.py) */
	[PATTERN_QUALIFIED_NAME] = "^(?:[^ (]+ )?[\\w/$-]+\\.[\\w(]|\\.(?:py|rb|js|ts|php)\\b",
	[PATTERN_INTERPRETER] = "^(?:python|ruby|node(?:js)?|deno|beam\\.smp|php(?:-cgi|-fpm)?)[.0-9]*[td]?$"
				"|^lib(?:python|ruby|node|php)[-.0-9]*[td]?\\.so",
	[PATTERN_INSTALLED_SOURCE] =
		"^<|^$|^/usr/share/(?:php|ruby|gems)|^phar:|^node:|(?:^|/)(?:vendor|vendor_ruby|site-packages"
		"|node_modules|\\.yarn|dist-packages|gems|lib(?:64)?/(?:python3[.0-9]*t?|ruby|php))/",
};

static const struct {
	const char *prefix;
	enum realm realm;
} realm_entries[] = {
	{ "runtime.gcBgMarkWorker", REALM_GC },
	{ "runtime.gcAssistAlloc", REALM_GC },
	{ "gcWriteBarrier", REALM_GC },
	{ "runtime.gcWriteBarrier", REALM_GC },
	{ "runtime.wbBufFlush", REALM_GC },
	{ "runtime.bgsweep", REALM_GC },
	{ "runtime.bgscavenge", REALM_GC },
	{ "runtime._GC", REALM_GC },
	{ "VMThread::run", REALM_GC },
	{ "ConcurrentGCThread::run", REALM_GC },
	{ "WorkerThread::run", REALM_GC },
	{ "GangWorker::", REALM_GC },
	{ "gc_collect_main", REALM_GC },
	{ "v8::internal::Heap::CollectGarbage", REALM_GC },
	{ "v8::internal::IncrementalMarking", REALM_GC },
	{ "v8::internal::ConcurrentMarking::", REALM_GC },
	{ "v8::internal::Scavenger", REALM_GC },
	{ "v8::internal::Sweeper::", REALM_GC },
	{ "v8::internal::ArrayBufferSweeper::", REALM_GC },
	{ "v8::internal::MarkCompactCollector::", REALM_GC },
	{ "v8::internal::PageEvacuationJob::", REALM_GC },
	{ "v8::internal::PointersUpdatingJob::", REALM_GC },
	{ "v8::internal::MemoryAllocator::Unmapper::", REALM_GC },
	{ "(garbage collector)", REALM_GC },
	{ "CompileBroker::", REALM_JIT },
	{ "CodeCache::allocate", REALM_JIT },
	{ "NMethodSweeper::", REALM_JIT },
	{ "v8::internal::compiler::", REALM_JIT },
	{ "v8::internal::maglev::", REALM_JIT },
	{ "v8::internal::baseline::", REALM_JIT },
	{ "v8::internal::OptimizingCompile", REALM_JIT },
	{ "v8::internal::Compiler::CompileOptimized", REALM_JIT },
	{ "v8::internal::Runtime_CompileLazy", REALM_JIT },
	{ "v8::internal::Deoptimizer::", REALM_JIT },
	{ "asm_exc_page_fault", REALM_FAULTS },
	{ "exc_page_fault", REALM_FAULTS },
	{ "do_page_fault", REALM_FAULTS },
	{ "asm_sysvec_", REALM_FAULTS },
	{ "asm_common_interrupt", REALM_FAULTS },
	{ "el0_da", REALM_FAULTS },
	{ "el0_ia", REALM_FAULTS },
	{ "el1_abort", REALM_FAULTS },
	{ "el0_interrupt", REALM_FAULTS },
	{ "el1_interrupt", REALM_FAULTS },
	{ "trace_syscall_e", REALM_PROBES },
	{ "__traceiter_", REALM_PROBES },
	{ "bpf_trace_run", REALM_PROBES },
	{ "asm_exc_int3", REALM_PROBES },
	{ "el0_dbg", REALM_PROBES },
	{ "uprobe_", REALM_PROBES },
	{ "runtime.gcDrainMarkWorkerIdle", REALM_IDLE },
};

struct origin_rules {
	pcre2_code *patterns[PATTERN_COUNT];
	pcre2_match_context *limits;
	pcre2_match_data *match;
};

void origin_rules_free(struct origin_rules *rules)
{
	if (!rules)
		return;
	for (size_t i = 0; i < PATTERN_COUNT; i++)
		pcre2_code_free(rules->patterns[i]);
	pcre2_match_context_free(rules->limits);
	pcre2_match_data_free(rules->match);
	free(rules);
}

static int compile(const char *pattern, pcre2_code **ret, struct error *error)
{
	PCRE2_UCHAR message[256];
	size_t offset;
	int code;

	*ret = pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED, 0, &code, &offset, NULL);
	if (*ret) {
		/* Where no executable memory can be had, matching is slower and still right. */
		pcre2_jit_compile(*ret, PCRE2_JIT_COMPLETE);
		return 0;
	}
	pcre2_get_error_message(code, message, sizeof(message));
	return error_set(error, -EINVAL, "the pattern for first-party code is not valid at offset %zu: %s",
			 offset, (const char *)message);
}

int origin_rules_new(const char *own_pattern, struct origin_rules **ret, struct error *error)
{
	auto_release(origin_rules_freep) struct origin_rules *rules = calloc(1, sizeof(*rules));

	if (!rules || !(rules->limits = pcre2_match_context_create(NULL)) ||
	    !(rules->match = pcre2_match_data_create(1, NULL)))
		return error_set(error, -ENOMEM, "out of memory");
	pcre2_set_match_limit(rules->limits, MATCH_LIMIT);
	pcre2_set_heap_limit(rules->limits, MATCH_HEAP_LIMIT_KIB);

	int result = own_pattern ? compile(own_pattern, &rules->patterns[PATTERN_OWN], error) : 0;

	for (size_t i = 0; result == 0 && !own_pattern && i < ARRAY_SIZE(builtin_patterns); i++)
		result = compile(builtin_patterns[i], &rules->patterns[i], error);
	if (result < 0)
		return result;
	*ret = take_pointer(rules);
	return 0;
}

static int match(struct origin_rules *rules, enum pattern pattern, const char *text)
{
	return pcre2_match(rules->patterns[pattern], (PCRE2_SPTR)text, strlen(text), 0, 0, rules->match,
			   rules->limits);
}

bool origin_is_interpreted(const char *module)
{
	return equals(module, "[python]") || equals(module, "[ruby]") || equals(module, "[php]") ||
	       equals(module, "[javascript]");
}

bool origin_is_interpreter(struct origin_rules *rules, const char *module)
{
	return match(rules, PATTERN_INTERPRETER, module) >= 0;
}

static enum origin recognise(struct origin_rules *rules, const struct frame_facts *facts)
{
	/* A script's functions may have any name, so only their files tell. A built-in one has none. */
	if (origin_is_interpreted(facts->module))
		return match(rules, PATTERN_INSTALLED_SOURCE, facts->file) >= 0 ? ORIGIN_LIBRARY : ORIGIN_OWN;
	if (origin_is_interpreter(rules, facts->module))
		return ORIGIN_LIBRARY;

	bool shared_object = strstr(facts->module, ".so") ||
			     (facts->module[0] == '[' && !equals(facts->module, "[java]") &&
			      !equals(facts->module, "[jit]"));

	if ((shared_object && !facts->in_main_module) || match(rules, PATTERN_LIBRARY_PATH, facts->file) >= 0)
		return ORIGIN_LIBRARY;
	if (frame_name_is_unnamed(facts->name))
		return facts->in_main_module ? ORIGIN_UNSURE : ORIGIN_LIBRARY;
	/* A Python method may well begin with an underscore, so a source file outweighs that. */
	if (facts->name[0] == '_' && ends_with(facts->file, ".py"))
		return ORIGIN_OWN;
	if (match(rules, PATTERN_LIBRARY_NAME, facts->name) >= 0 ||
	    (!facts->module[0] && match(rules, PATTERN_USUALLY_SHARED, facts->name) >= 0))
		return ORIGIN_LIBRARY;

	char name[PROFILE_STRING_MAX + 1];

	frame_name_normalize(name, sizeof(name), facts->name);
	return facts->file[0] || match(rules, PATTERN_QUALIFIED_NAME, name) >= 0 ? ORIGIN_OWN : ORIGIN_UNSURE;
}

/* These are named for their kind alone, so they are charged to the function around them. */
static bool is_anonymous(const char *name)
{
	/* clang-format off */
	static const char *const prefixes[] = {
		"<listcomp>", "<dictcomp>", "<setcomp>", "<genexpr>", "<lambda>",
		"map callback in ", "flatMap callback in ", "filter callback in ", "forEach callback in ",
		"reduce callback in ", "some callback in ", "every callback in ", "find callback in ",
		"findIndex callback in ", "sort callback in ", "replace callback in ",
	};
	/* clang-format on */

	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
		if (starts_with(name, prefixes[i]))
			return true;
	return false;
}

int origin_of(struct origin_rules *rules, const struct frame_facts *facts, struct error *error)
{
	if (equals(facts->module, MAPPING_KERNEL) || ends_with(facts->name, "_[k]"))
		return ORIGIN_KERNEL;
	if (is_anonymous(facts->name) || equals(facts->name, FRAME_TRUNCATED) ||
	    equals(facts->name, FRAME_UNKNOWN))
		return ORIGIN_LIBRARY;
	if (!rules->patterns[PATTERN_OWN])
		return recognise(rules, facts);

	int result = match(rules, PATTERN_OWN, facts->name);

	if (result < PCRE2_ERROR_NOMATCH)
		return error_set(
			error, -E2BIG,
			"the pattern for first-party code takes too long to match '%.80s': simplify it",
			facts->name);
	return result >= 0 ? ORIGIN_OWN : ORIGIN_LIBRARY;
}

enum realm origin_realm(const char *normalized_name)
{
	enum realm realm = REALM_CODE;

	for (size_t i = 0; i < ARRAY_SIZE(realm_entries); i++)
		if (normalized_name[0] == realm_entries[i].prefix[0] &&
		    starts_with(normalized_name, realm_entries[i].prefix))
			realm = realm_entries[i].realm;
	return realm;
}
