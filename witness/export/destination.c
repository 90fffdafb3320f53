#include "witness/export/destination.h"

#include <fcntl.h>
#include <sodium.h>
#include <stdio.h>

#include "common/json_text.h"
#include "witness/formats/directory.h"

#define SPOOL_MB 256
#define FOLDER_MB 1024
#define MB_MAX (1024 * 1024)
#define TOKEN_FILE_MAX (16 * KIB)
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"

enum type {
	TYPE_HUB,
	TYPE_PYROSCOPE,
	TYPE_PARCA,
	TYPE_OTLP,
	TYPE_FOLDER,
	TYPE_COUNT,
};

static const char *const type_names[TYPE_COUNT] = { "hub", "pyroscope", "parca", "otlp", "folder" };

static int read_folder(const json_t *entry, struct destination *destination, struct error *error)
{
	static const char *const keys[] = { "type", "name", "path", "max_mb", "spool_mb", NULL };
	uint32_t megabytes = FOLDER_MB;
	const char *path = "";

	if (json_text_check_keys(entry, keys, error) < 0 ||
	    json_text_string(entry, "path", &path, error) < 0 ||
	    json_text_whole(entry, "max_mb", 1, MB_MAX, &megabytes, error) < 0)
		return -EINVAL;
	if (*path != '/')
		return error_set(error, -EINVAL, "\"path\" must be an absolute path");
	destination->archive = (struct archive){ strdup(path), .bytes_max = megabytes * MIB };
	return destination->archive.path ? directory_check_writable(path, error)
					 : error_set(error, -ENOMEM, "out of memory");
}

int destination_read_token(struct destination *destination, struct error *error)
{
	auto_buffer struct buffer file = {};

	if (!destination->token_path)
		return 0;

	int result = buffer_read_file(&file, AT_FDCWD, destination->token_path, TOKEN_FILE_MAX);

	if (result < 0)
		return error_set(error, result, "cannot read \"token_file\", %s: %s", destination->token_path,
				 strerror(-result));
	if (strspn((char *)file.items, " \t\r\n") == file.count || strlen((char *)file.items) != file.count)
		return error_set(error, -EINVAL,
				 "\"token_file\", %s, must hold the token as plain UTF-8 text",
				 destination->token_path);
	result = remote_set_token(destination->remote, (char *)file.items, error);
	sodium_memzero(file.items, file.count);
	return result;
}

static int read_credentials(const json_t *entry, struct destination *destination, struct error *error)
{
	const char *path = NULL, *variable = NULL, *user = NULL;

	if (json_text_string(entry, "token_file", &path, error) < 0 ||
	    json_text_string(entry, "token_variable", &variable, error) < 0 ||
	    json_text_string(entry, "user", &user, error) < 0 ||
	    (user && remote_set_user(destination->remote, user, error) < 0))
		return -EINVAL;
	if (path && variable)
		return error_set(error, -EINVAL, "give \"token_file\" or \"token_variable\", not both");
	if (!path && !variable && (user || destination->type == type_names[TYPE_HUB]))
		return error_set(error, -EINVAL,
				 "%s needs a token: give \"token_file\" or \"token_variable\"",
				 user ? "\"user\"" : "a hub");
	if (variable && !*(getenv(variable) ?: ""))
		return error_set(error, -EINVAL, "the variable that \"token_variable\" names is not set");
	if (variable)
		return remote_set_token(destination->remote, getenv(variable), error);
	if (path && !(destination->token_path = strdup(path)))
		return error_set(error, -ENOMEM, "out of memory");
	return destination_read_token(destination, error);
}

static int read_headers(json_t *headers, struct remote *remote, struct error *error)
{
	const char *name;
	json_t *value;

	if (headers && !json_is_object(headers))
		return error_set(error, -EINVAL, "\"headers\" must be an object of strings");
	json_object_foreach(headers, name, value) {
		if (!json_is_string(value))
			return error_set(error, -EINVAL, "\"headers\" must be an object of strings");
		if (remote_add_header(remote, name, json_string_value(value), error) < 0)
			return -EINVAL;
	}
	return 0;
}

static int read_server(const json_t *entry, enum type type, struct destination *destination,
		       struct error *error)
{
	static const char *const keys[] = { "type", "name",    "url",	   "token_file", "token_variable",
					    "user", "headers", "spool_mb", NULL };
	const char *url = type == TYPE_HUB ? getenv("RUNNER_ENROLL_URL") : NULL;

	if (json_text_check_keys(entry, keys, error) < 0 || json_text_string(entry, "url", &url, error) < 0)
		return -EINVAL;
	if (!url || !*url)
		return error_set(error, -EINVAL, "\"url\" is missing");
	destination->dialect = dialect_find(destination->type);
	return remote_new(url, "the exporter's token", &destination->remote, error) ?:
		read_credentials(entry, destination, error) ?:
		read_headers(json_object_get(entry, "headers"), destination->remote, error);
}

int destination_read(const json_t *entry, struct destination *destination, struct error *error)
{
	uint32_t type = TYPE_COUNT, megabytes = SPOOL_MB;

	if (json_text_choice(entry, "type", type_names, TYPE_COUNT, &type, error) < 0)
		return -EINVAL;
	if (type == TYPE_COUNT)
		return error_set(error, -EINVAL,
				 "must be an object whose \"type\" is hub, pyroscope, parca, otlp or folder");

	const char *name = destination->type = type_names[type];

	if (json_text_string(entry, "name", &name, error) < 0 ||
	    json_text_whole(entry, "spool_mb", 1, MB_MAX, &megabytes, error) < 0)
		return -EINVAL;
	if (!*name || name[strspn(name, NAME_CHARACTERS)] || strlen(name) > DESTINATION_NAME_MAX)
		return error_set(error, -EINVAL, "\"name\" must be 1 to %d letters, digits, '_' or '-'",
				 DESTINATION_NAME_MAX);
	snprintf(destination->name, sizeof(destination->name), "%s", name);
	destination->spool_bytes_max = megabytes * MIB;
	return type == TYPE_FOLDER ? read_folder(entry, destination, error)
				   : read_server(entry, type, destination, error);
}

void destination_release(struct destination *destination)
{
	remote_free(destination->remote);
	free(destination->archive.path);
	free(destination->token_path);
}
