/* Who an agent is to its hub: its names and its Ed25519 key, kept in identity.json. */
#pragma once

#include "witness/agent/settings.h"
#include "witness/store/folder.h"

struct identity {
	const struct folder *folder;
	char tenant[TUNNEL_NAME_SIZE], instance[TUNNEL_NAME_SIZE];
	uint8_t secret_key[crypto_sign_SECRETKEYBYTES];
	bool is_stored, is_enrolled;
};

/* Reads the identity, or makes one that is not yet stored. One that is enrolled keeps its names. */
int identity_load(struct identity *identity, const struct folder *folder,
		  const struct agent_settings *settings, struct error *error);

/* Store a key before the hub hears of it, so that enrolling again is safe after any crash. */
int identity_store(struct identity *identity, struct error *error);
