#include "witness/agent/identity.h"

#include <fcntl.h>
#include <jansson.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "common/text.h"

#define IDENTITY_FORMAT 1
#define FILE_NAME "identity.json"
#define FILE_SIZE_MAX (16 * KIB)
#define HEX_SIZE (2 * crypto_sign_SEEDBYTES + 1)

static int read_file(const struct folder *folder, struct buffer *text, struct error *error)
{
	auto_close int fd = openat(folder->fd, FILE_NAME, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	struct stat st = {};
	int result = fd < 0 || fstat(fd, &st) < 0 ? -errno : buffer_read_fd(text, fd, FILE_SIZE_MAX);

	if (result < 0)
		return error_set(error, result, "cannot read %s/" FILE_NAME ": %s", folder->path,
				 strerror(-result));
	if (st.st_uid != geteuid() || (st.st_mode & (S_IRWXG | S_IRWXO)))
		return error_set(error, -EPERM,
				 "%s/" FILE_NAME
				 " has mode %04o and owner %u, so other users could read the key; "
				 "give it to uid %u with mode 0600, and revoke the agent if they may have",
				 folder->path, st.st_mode & ALLPERMS, st.st_uid, geteuid());
	return 0;
}

/* The parser's own message could quote the key. */
static int parse(struct identity *identity, const struct buffer *text, struct error *error)
{
	auto_release(json_decrefp) json_t *root = json_loadb((const char *)text->items, text->count, 0, NULL);
	json_int_t format = json_integer_value(json_object_get(root, "format"));
	uint8_t seed[crypto_sign_SEEDBYTES], public_key[crypto_sign_PUBLICKEYBYTES];
	const char *tenant, *instance, *hex;
	int is_enrolled;

	if (format > IDENTITY_FORMAT)
		return error_set(
			error, -EPROTONOSUPPORT,
			"%s/" FILE_NAME
			" has format %lld, and this witness reads up to format %d; use a newer witness",
			identity->folder->path, format, IDENTITY_FORMAT);
	if (format < 1 ||
	    json_unpack(root, "{ss ss ss sb}", "tenant", &tenant, "instance", &instance, "key", &hex,
			"enrolled", &is_enrolled) < 0 ||
	    strlen(hex) != HEX_SIZE - 1 ||
	    sodium_hex2bin(seed, sizeof(seed), hex, strlen(hex), NULL, NULL, NULL) != 0)
		return error_set(
			error, -EBADMSG,
			"%s/" FILE_NAME
			" is damaged; restore it, or revoke the agent and remove the file to enroll again",
			identity->folder->path);
	crypto_sign_seed_keypair(public_key, identity->secret_key, seed);
	text_clean(identity->tenant, sizeof(identity->tenant), tenant, strlen(tenant));
	text_clean(identity->instance, sizeof(identity->instance), instance, strlen(instance));
	identity->is_stored = true;
	identity->is_enrolled = is_enrolled;
	return 0;
}

static void invent(struct identity *identity)
{
	uint8_t public_key[crypto_sign_PUBLICKEYBYTES];
	struct utsname host;

	uname(&host);
	text_clean(identity->instance, sizeof(identity->instance), host.nodename, strlen(host.nodename));
	crypto_sign_keypair(public_key, identity->secret_key);
}

static int take_name(const struct identity *identity, char name[TUNNEL_NAME_SIZE], const char *variable,
		     const char wanted[TUNNEL_NAME_SIZE], struct error *error)
{
	if (!*wanted || equals(name, wanted))
		return 0;
	if (identity->is_enrolled)
		return error_set(
			error, -EINVAL,
			"%s is '%s', but the key in %s is enrolled as '%s'; set it back, or choose another RUNNER_IDENTITY_DIR",
			variable, wanted, identity->folder->path, name);
	memcpy(name, wanted, TUNNEL_NAME_SIZE);
	return 0;
}

int identity_load(struct identity *identity, const struct folder *folder,
		  const struct agent_settings *settings, struct error *error)
{
	auto_buffer struct buffer text = {};
	int result = read_file(folder, &text, error);

	*identity = (struct identity){ folder };
	if (result == -ENOENT)
		invent(identity);
	else if (result < 0 || (result = parse(identity, &text, error)) < 0)
		return result;
	return take_name(identity, identity->tenant, "RUNNER_TENANT", settings->tenant, error)
		       ?: take_name(identity, identity->instance, "RUNNER_INSTANCE_ID", settings->instance,
				    error);
}

int identity_store(struct identity *identity, struct error *error)
{
	uint8_t seed[crypto_sign_SEEDBYTES];
	char hex[HEX_SIZE];

	crypto_sign_ed25519_sk_to_seed(seed, identity->secret_key);

	auto_release(json_decrefp) json_t *root = json_pack(
		"{si ss ss ss sb}", "format", IDENTITY_FORMAT, "tenant", identity->tenant, "instance",
		identity->instance, "key", sodium_bin2hex(hex, sizeof(hex), seed, sizeof(seed)), "enrolled",
		identity->is_enrolled);
	auto_free char *text = json_dumps(root, 0);

	if (!text)
		return error_set(error, -ENOMEM, "out of memory");
	return folder_write(identity->folder, FILE_NAME,
			    (struct iovec[]){ { text, strlen(text) }, { "\n", 1 } }, 2, error);
}
