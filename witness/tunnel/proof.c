#include "witness/tunnel/proof.h"

#include <endian.h>

/* No statement has more than five fields, and none is longer than a host. */
struct statement {
	size_t size;
	uint8_t bytes[5 * (sizeof(uint32_t) + sizeof(((struct tunnel_hello *)0)->host))];
};

static void add_bytes(struct statement *statement, const void *bytes, size_t size)
{
	uint32_t length = htole32(size);

	memcpy(mempcpy(statement->bytes + statement->size, &length, sizeof(length)), bytes, size);
	statement->size += sizeof(length) + size;
}

static void add_text(struct statement *statement, const char *text)
{
	add_bytes(statement, text, strlen(text));
}

static struct statement state_enrollment(const struct tunnel_enrollment *enrollment)
{
	struct statement statement = {};

	add_text(&statement, "witness enroll 1");
	add_text(&statement, enrollment->tenant);
	add_text(&statement, enrollment->instance);
	add_bytes(&statement, enrollment->public_key, sizeof(enrollment->public_key));
	return statement;
}

static struct statement state_hello(const struct tunnel_hello *hello, const uint8_t *nonce)
{
	struct statement statement = {};

	add_text(&statement, "witness tunnel 1");
	add_text(&statement, hello->tenant);
	add_text(&statement, hello->instance);
	add_text(&statement, hello->host);
	add_bytes(&statement, nonce, TUNNEL_NONCE_BYTES);
	return statement;
}

void proof_sign_enrollment(struct tunnel_enrollment *enrollment,
			   const uint8_t secret_key[crypto_sign_SECRETKEYBYTES])
{
	struct statement statement = state_enrollment(enrollment);

	crypto_sign_detached(enrollment->signature, NULL, statement.bytes, statement.size, secret_key);
}

void proof_sign_hello(struct tunnel_hello *hello, const uint8_t nonce[TUNNEL_NONCE_BYTES],
		      const uint8_t secret_key[crypto_sign_SECRETKEYBYTES])
{
	struct statement statement = state_hello(hello, nonce);

	crypto_sign_detached(hello->signature, NULL, statement.bytes, statement.size, secret_key);
}

bool proof_holds_for_enrollment(const struct tunnel_enrollment *enrollment)
{
	struct statement statement = state_enrollment(enrollment);

	return crypto_sign_verify_detached(enrollment->signature, statement.bytes, statement.size,
					   enrollment->public_key) == 0;
}

bool proof_holds_for_hello(const struct tunnel_hello *hello, const uint8_t nonce[TUNNEL_NONCE_BYTES],
			   const uint8_t public_key[crypto_sign_PUBLICKEYBYTES])
{
	struct statement statement = state_hello(hello, nonce);

	return crypto_sign_verify_detached(hello->signature, statement.bytes, statement.size, public_key) ==
	       0;
}
