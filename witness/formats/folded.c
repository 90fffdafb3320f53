#include "witness/formats/folded.h"

#include <iconv.h>

#include "common/text.h"

#define QUOTED_MAX 40

struct span {
	const char *start, *end;
};

struct parser {
	bool counted;
	struct profile *profile;
	struct intern names;	    /* as the file spells them */
	vec_of(uint32_t) locations; /* by name */
	vec_of(uint32_t) stack;
};

static size_t span_length(struct span span)
{
	return span.end - span.start;
}

static bool span_starts_with(struct span span, const char *prefix)
{
	return span_length(span) >= strlen(prefix) && memcmp(span.start, prefix, strlen(prefix)) == 0;
}

static bool is_blank(char c)
{
	return c == ' ' || c == '\t' || c == '\r';
}

static struct span trim(struct span span)
{
	while (span.start < span.end && is_blank(span.start[0]))
		span.start++;
	while (span.start < span.end && is_blank(span.end[-1]))
		span.end--;
	return span;
}

/* Digits, and perhaps a fraction of zeros, as tools that count in floating point write. */
static int parse_count(struct span word, int64_t *ret)
{
	const char *at = word.start;
	int64_t count = 0;

	for (; at < word.end && *at >= '0' && *at <= '9'; at++)
		if (__builtin_mul_overflow(count, 10, &count) ||
		    __builtin_add_overflow(count, *at - '0', &count))
			return -EOVERFLOW;
	if (at > word.start && at < word.end && *at == '.')
		for (at++; at < word.end && *at == '0';)
			at++;
	if (at != word.end)
		return -EBADMSG;
	*ret = count;
	return 0;
}

static int push_frame(struct parser *parser, struct span name)
{
	int id = intern_add(&parser->names, name.start, span_length(name));

	if (id < 0)
		return id;
	if ((size_t)id == parser->locations.count) {
		int location = profile_add_named_location(parser->profile, PROFILE_NO_MAPPING, name.start,
							  span_length(name));

		if (location < 0 || vec_push(&parser->locations, location) < 0)
			return -ENOMEM;
	}
	return vec_push(&parser->stack, parser->locations.items[id]);
}

static int add_stack(struct parser *parser, struct span frames, int64_t count)
{
	parser->stack.count = 0;
	while (frames.start < frames.end) {
		const char *separator = memrchr(frames.start, ';', span_length(frames));
		struct span name =
			trim((struct span){ separator ? separator + 1 : frames.start, frames.end });

		if (span_length(name) && push_frame(parser, name) < 0)
			return -ENOMEM;
		frames.end = separator ?: frames.start;
	}
	return profile_add_sample(parser->profile, parser->stack.items, parser->stack.count,
				  PROFILE_NO_LABELS, &count);
}

static int parse_line(struct parser *parser, struct span line, struct error *error)
{
	/* Files that were joined have a mark at the start of each. */
	if (span_starts_with(line, UTF8_MARK))
		line.start += strlen(UTF8_MARK);

	struct span text = trim(line), word = { text.end, text.end };
	int64_t count = 0;

	if (span_length(text) == 0 || span_starts_with(text, "# "))
		return 0;
	if (memchr(text.start, '\0', span_length(text)))
		return error_set(error, -EBADMSG, "holds a NUL byte, so this is not folded text in UTF-8");
	if (!parser->counted)
		return add_stack(parser, text, 1) < 0 ? profile_explain(-ENOMEM, error) : 0;
	while (word.start > text.start && !is_blank(word.start[-1]))
		word.start--;

	int result = word.start == line.start ? -EBADMSG : parse_count(word, &count);
	int quoted = MIN(span_length(text), QUOTED_MAX);

	if (result == -EBADMSG && text.start[0] == '#')
		return 0;
	if (result == -EBADMSG)
		return error_set(
			error, result,
			"expected a folded stack and a whole count, as in 'main;work 12', but it ends '%.*s'",
			quoted, text.end - quoted);
	if (result == 0)
		result = add_stack(parser, (struct span){ text.start, word.start }, count);
	return result < 0 ? profile_explain(result, error) : 0;
}

static void parser_free(struct parser *parser)
{
	profile_free(parser->profile);
	intern_free(&parser->names);
	vec_free(&parser->locations);
	vec_free(&parser->stack);
}

static int decode_utf8(const char *text, size_t size, bool counted, struct profile **ret, struct error *error)
{
	auto_release(parser_free) struct parser parser = { counted };
	char line_end = memchr(text, '\n', size) ? '\n' : '\r';

	if (profile_new(&parser.profile) < 0 || profile_add_type(parser.profile, "samples", "count") < 0)
		return profile_explain(-ENOMEM, error);
	for (size_t number = 1, offset = 0; offset < size; number++) {
		struct span line = { text + offset,
				     memchr(text + offset, line_end, size - offset) ?: text + size };
		int result = parse_line(&parser, line, error);

		if (result < 0)
			return error_set(error, result, "line %zu: %s", number, error->text);
		offset += span_length(line) + 1;
	}
	if (profile_sample_count(parser.profile) == 0)
		return error_set(error, -ENODATA, "holds no samples");
	*ret = take_pointer(parser.profile);
	return 0;
}

static int decode_utf16(const void *bytes, size_t size, bool counted, struct profile **ret,
			struct error *error)
{
	size_t room = size / 2 * 3;
	auto_free char *text = malloc(room);
	char *in = (char *)bytes, *out = text;
	iconv_t converter = text ? iconv_open("UTF-8", "UTF-16") : (iconv_t)-1;

	if (converter == (iconv_t)-1)
		return error_set(error, -errno, "cannot convert from UTF-16: %m");
	iconv(converter, &in, &size, &out, &room);
	iconv_close(converter);
	if (size)
		return error_set(error, -EBADMSG, "the UTF-16 text is cut short or corrupt");
	return decode_utf8(text, out - text, counted, ret, error);
}

bool folded_is_utf16(const void *bytes, size_t size)
{
	return size >= 2 && (memcmp(bytes, "\xff\xfe", 2) == 0 || memcmp(bytes, "\xfe\xff", 2) == 0);
}

static int decode(const void *bytes, size_t size, bool counted, struct profile **ret, struct error *error)
{
	return folded_is_utf16(bytes, size) ? decode_utf16(bytes, size, counted, ret, error)
					    : decode_utf8(bytes, size, counted, ret, error);
}

int folded_decode(const void *bytes, size_t size, struct profile **ret, struct error *error)
{
	return decode(bytes, size, true, ret, error);
}

int folded_decode_lines(const void *bytes, size_t size, struct profile **ret, struct error *error)
{
	return decode(bytes, size, false, ret, error);
}
