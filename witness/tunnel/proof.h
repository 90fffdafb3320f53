/* Ed25519 signatures that show who an agent is. Each covers its purpose, so none serves another. */
#pragma once

#include "witness/tunnel/message.h"

/* These two fill in the signature, which covers the tenant, the instance and the public key... */
void proof_sign_enrollment(struct tunnel_enrollment *enrollment,
			   const uint8_t secret_key[crypto_sign_SECRETKEYBYTES]);
/* ...or the tenant, the instance, the host and the hub's nonce. */
void proof_sign_hello(struct tunnel_hello *hello, const uint8_t nonce[TUNNEL_NONCE_BYTES],
		      const uint8_t secret_key[crypto_sign_SECRETKEYBYTES]);

bool proof_holds_for_enrollment(const struct tunnel_enrollment *enrollment);

/* The hub must also use each nonce once, and check that `hello->host` is its own name. */
bool proof_holds_for_hello(const struct tunnel_hello *hello, const uint8_t nonce[TUNNEL_NONCE_BYTES],
			   const uint8_t public_key[crypto_sign_PUBLICKEYBYTES]);
