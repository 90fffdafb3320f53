/* Addresses are only classified here; nothing connects to one. */
#include <arpa/inet.h>

#include "common/base.h"
#include "tests/unit/unit.h"
#include "witness/export/address.h"

static bool is_public(const char *text)
{
	struct sockaddr_in v4 = { AF_INET };
	struct sockaddr_in6 v6 = { AF_INET6 };

	if (inet_pton(AF_INET, text, &v4.sin_addr) == 1)
		return address_is_public((struct sockaddr *)&v4);
	ck_assert_int_eq(inet_pton(AF_INET6, text, &v6.sin6_addr), 1);
	return address_is_public((struct sockaddr *)&v6);
}

START_TEST(each_special_range_is_refused_and_its_neighbour_is_not)
{
	static const char *const pairs[][2] = {
		{ "0.255.255.255", "1.0.0.0" },
		{ "10.255.255.255", "11.0.0.0" },
		{ "100.127.255.255", "100.128.0.0" },
		{ "127.0.0.1", "128.0.0.1" },
		{ "169.254.0.0", "169.253.255.255" },
		{ "172.31.255.255", "172.32.0.0" },
		{ "192.168.0.0", "192.167.255.255" },
		{ "198.19.255.255", "198.20.0.0" },
		{ "224.0.0.0", "223.255.255.255" },
		{ "::ffff:127.0.0.1", "::ffff:128.0.0.1" },
		{ "64:ff9b::10.0.0.1", "64:ff9b::11.0.0.1" },
		{ "::1", "2000::1" },
		{ "fd00::1", "2600::1" },
		{ "fe80::1", "2a00::1" },
		{ "2001:1ff::1", "2001:200::1" },
		{ "2002:7f00:1::", "2003::1" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
		ck_assert_msg(!is_public(pairs[i][0]), "%s", pairs[i][0]);
		ck_assert_msg(is_public(pairs[i][1]), "%s", pairs[i][1]);
	}
	ck_assert(!address_is_public(&(struct sockaddr){ AF_UNIX }));
}
END_TEST

UNIT_TESTS("address", each_special_range_is_refused_and_its_neighbour_is_not)
