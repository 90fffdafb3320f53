#include "witness/hub/profiles/multipart.h"

#include <stdio.h>

#define MEDIA_TYPE "multipart/form-data"
#define BOUNDARY_MAX 70
#define HEADERS_SIZE_MAX (4 * KIB)
#define PARTS_MAX 32

bool multipart_is(const char *content_type)
{
	return content_type && strncasecmp(content_type, MEDIA_TYPE, strlen(MEDIA_TYPE)) == 0;
}

/* The value of `; key=value` or `; key="value"` in a header's line. */
static struct reader find_parameter(const char *header, const char *key)
{
	for (const char *at = header; *(at += strcspn(at, ";\r")) == ';';) {
		at += 1 + strspn(at + 1, " \t");
		if (strncasecmp(at, key, strlen(key)) != 0 || at[strlen(key)] != '=')
			continue;
		at += strlen(key) + 1;
		return *at == '"' ? reader_over(at + 1, strcspn(at + 1, "\""))
				  : reader_over(at, strcspn(at, "; \t\r"));
	}
	return (struct reader){};
}

/* Moves past the next `marker`, and gives what came before it. */
static struct reader take_until(struct reader *in, const char *marker)
{
	const uint8_t *found = memmem(in->at, reader_left(in), marker, strlen(marker));
	struct reader before = { in->at, found ?: in->at };

	reader_take(in, found ? reader_left(&before) + strlen(marker) : SIZE_MAX);
	return before;
}

static bool is_named(struct reader headers, const char *name)
{
	char text[HEADERS_SIZE_MAX];

	snprintf(text, sizeof(text), "%.*s", (int)reader_left(&headers), (const char *)headers.at);

	struct reader value = find_parameter(strcasestr(text, "\nContent-Disposition:") ?: "", "name");

	return value.at && reader_left(&value) == strlen(name) && memcmp(value.at, name, strlen(name)) == 0;
}

int multipart_find(const char *content_type, struct reader body, const char *const *names, size_t count,
		   struct reader *ret_parts, struct error *error)
{
	struct reader boundary = find_parameter(content_type, "boundary");
	char delimiter[BOUNDARY_MAX + sizeof("\r\n--")];

	if (!reader_left(&boundary) || reader_left(&boundary) > BOUNDARY_MAX)
		return error_set(error, -EBADMSG, "the Content-Type needs a boundary of 1 to %d bytes",
				 BOUNDARY_MAX);
	snprintf(delimiter, sizeof(delimiter), "\r\n--%.*s", (int)reader_left(&boundary),
		 (const char *)boundary.at);
	memset(ret_parts, 0, count * sizeof(*ret_parts));
	take_until(&body, delimiter + strlen("\r\n"));
	for (size_t parts = 0; reader_left(&body) < 2 || memcmp(body.at, "--", 2) != 0; parts++) {
		struct reader headers = take_until(&body, "\r\n\r\n"), content = take_until(&body, delimiter);

		if (body.failed)
			return error_set(error, -EBADMSG,
					 "the multipart body is cut short, or lacks its boundary");
		if (parts == PARTS_MAX)
			return error_set(error, -EBADMSG, "the body has more than the limit of %d parts",
					 PARTS_MAX);
		for (size_t i = 0; i < count; i++) {
			if (!is_named(headers, names[i]))
				continue;
			if (ret_parts[i].at)
				return error_set(error, -EBADMSG, "the body has two parts named %s",
						 names[i]);
			ret_parts[i] = content;
		}
	}
	return 0;
}
