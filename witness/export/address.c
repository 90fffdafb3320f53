#include "witness/export/address.h"

#include <netinet/in.h>

#include "common/base.h"

struct range {
	uint8_t start[12];
	unsigned int bits;
};

static const struct range special_v4[] = {
	{ { 0 }, 8 },
	{ { 10 }, 8 },
	{ { 100, 64 }, 10 },
	{ { 127 }, 8 },
	{ { 169, 254 }, 16 },
	{ { 172, 16 }, 12 },
	{ { 192, 0, 0 }, 24 },
	{ { 192, 0, 2 }, 24 },
	{ { 192, 88, 99 }, 24 },
	{ { 192, 168 }, 16 },
	{ { 198, 18 }, 15 },
	{ { 198, 51, 100 }, 24 },
	{ { 203, 0, 113 }, 24 },
	{ { 224 }, 3 },
	/* Azure's platform services are inside every network there, under a public number. */
	{ { 168, 63, 129, 16 }, 32 },
};

/* Mapped addresses and NAT64, which end in the IPv4 address that they reach. */
static const struct range wrapping_v6[] = { { { [10] = 0xff, 0xff }, 96 }, { { 0, 0x64, 0xff, 0x9b }, 96 } };
static const struct range global_v6[] = { { { 0x20 }, 3 } };
/* Teredo and other protocols' own, documentation, and 6to4. */
static const struct range special_v6[] = {
	{ { 0x20, 0x01 }, 23 },
	{ { 0x20, 0x01, 0x0d, 0xb8 }, 32 },
	{ { 0x20, 0x02 }, 16 },
};

static bool is_within(const uint8_t *address, const struct range *ranges, size_t count)
{
	for (const struct range *range = ranges; range < ranges + count; range++) {
		unsigned int whole = range->bits / 8, rest = range->bits % 8;

		if (memcmp(address, range->start, whole) == 0 &&
		    (!rest || (address[whole] ^ range->start[whole]) >> (8 - rest) == 0))
			return true;
	}
	return false;
}

#define IS_WITHIN(address, ranges) is_within(address, ranges, ARRAY_SIZE(ranges))

bool address_is_public(const struct sockaddr *address)
{
	if (address->sa_family == AF_INET)
		return !IS_WITHIN((const uint8_t *)&((const struct sockaddr_in *)address)->sin_addr,
				  special_v4);
	if (address->sa_family != AF_INET6)
		return false;

	const uint8_t *bytes = ((const struct sockaddr_in6 *)address)->sin6_addr.s6_addr;

	if (IS_WITHIN(bytes, wrapping_v6))
		return !IS_WITHIN(bytes + 12, special_v4);
	return IS_WITHIN(bytes, global_v6) && !IS_WITHIN(bytes, special_v6);
}
