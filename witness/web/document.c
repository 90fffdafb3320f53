#include "witness/web/document.h"

#include <sodium.h>
#include <stdio.h>

#include "common/vec.h"
#include "witness/formats/staged_file.h"
#include "witness/web/assets.h"

#define DIGEST_TEXT_SIZE sodium_base64_ENCODED_LEN(crypto_hash_sha256_BYTES, sodium_base64_VARIANT_ORIGINAL)

/* Modules cannot import each other within one file, so they are joined into one, without their imports. */
static int append_module(struct buffer *script, const char *module)
{
	for (const char *line = module, *end; *line; line = end) {
		end = strchrnul(line, '\n');
		end += *end != '\0';
		if (!starts_with(line, "import ") && buffer_append(script, line, end - line) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int join_modules(struct buffer *script)
{
	/* Each comes after those that it imports. */
	static const char *const modules[] = { "dom.js",   "format.js",	  "profile.js", "flame.js",
					       "table.js", "explorer.js", "verdict.js", "page.js" };

	for (size_t i = 0; i < ARRAY_SIZE(modules); i++)
		if (append_module(script, assets_find(modules[i])) < 0)
			return -ENOMEM;
	return buffer_append(script, "", 1);
}

static const char *digest_of(const char *source, char text[DIGEST_TEXT_SIZE])
{
	unsigned char digest[crypto_hash_sha256_BYTES];

	crypto_hash_sha256(digest, (const unsigned char *)source, strlen(source));
	return sodium_bin2base64(text, DIGEST_TEXT_SIZE, digest, sizeof(digest),
				 sodium_base64_VARIANT_ORIGINAL);
}

/* With no `<` in it, nothing can end the element early. In JSON that character occurs only within strings. */
static void print_data(const char *data, FILE *out)
{
	for (const char *bracket; (bracket = strchr(data, '<')); data = bracket + 1) {
		fwrite(data, 1, bracket - data, out);
		fputs("\\u003c", out);
	}
	fputs(data, out);
}

static void print_document(const char *script, const char *data, FILE *out)
{
	char script_digest[DIGEST_TEXT_SIZE], style_digest[DIGEST_TEXT_SIZE];
	const char *style = assets_find("style.css");

	fprintf(out,
		"<!DOCTYPE html>\n"
		"<html lang=\"en\">\n"
		"<meta charset=\"utf-8\">\n"
		"<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; script-src 'sha256-%s'; "
		"style-src 'sha256-%s'; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'\">\n"
		"<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
		"<title>Witness</title>\n"
		"<style>%s</style>\n"
		"<body>\n"
		"<noscript>This page draws its flame graph with JavaScript, which is off.</noscript>\n"
		"<script id=\"data\" type=\"application/json\">",
		digest_of(script, script_digest), digest_of(style, style_digest), style);
	print_data(data, out);
	fprintf(out, "</script>\n<script type=\"module\">%s</script>\n</body>\n</html>\n", script);
}

int document_write(const char *path, const char *data, struct error *error)
{
	auto_release(staged_file_free) struct staged_file file = {};
	auto_buffer struct buffer script = {};
	auto_free char *html = NULL;
	size_t size;
	FILE *out = join_modules(&script) < 0 ? NULL : open_memstream(&html, &size);

	if (out)
		print_document((const char *)script.items, data, out);
	if (!out || (ferror(out) | fclose(out)))
		return error_set(error, -ENOMEM, "out of memory");
	return staged_file_write(&file, path, html, size, error) ?: staged_file_commit(&file, error);
}
