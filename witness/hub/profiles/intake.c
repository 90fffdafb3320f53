#include "witness/hub/profiles/intake.h"

#include "common/gzip.h"
#include "common/pprof.h"
#include "witness/hub/profiles/connect.h"
#include "witness/series/store.h"

#define UPLOAD_OVERHEAD (8 * KIB)
#define GZIP_LAYERS_MAX 2

static void forget_unpacked(struct intake *intake)
{
	vec_for_each(bytes, &intake->unpacked)
		free(*bytes);
	vec_free(&intake->unpacked);
}

static void intake_free(struct intake *intake)
{
	vec_for_each(upload, &intake->uploads)
		upload_free(upload);
	vec_free(&intake->uploads);
	gate_leave(&intake->pass);
}

static int unpack_within(struct intake *intake, struct reader *bytes, size_t limit)
{
	auto_buffer struct buffer plain = {};

	gate_hold(&intake->pass, limit);

	int result = gzip_decompress(bytes->at, reader_left(bytes), limit, &plain, intake->error);

	if (result < 0)
		return result;
	if (vec_push(&intake->unpacked, plain.items) < 0)
		return profile_explain(-ENOMEM, intake->error);
	intake->unpacked_size += plain.count;
	*bytes = reader_over(take_pointer(plain.items), plain.count);
	return 0;
}

/* gzip ends with the size of what it holds. That is taken as a limit, and so need not be true. */
static int unpack_layer(struct intake *intake, struct reader *bytes)
{
	size_t left = INTAKE_UNPACKED_MAX - intake->unpacked_size;
	struct reader trailer = { bytes->end - MIN(reader_left(bytes), sizeof(uint32_t)), bytes->end };
	size_t claimed = reader_u32(&trailer) + (size_t)1;
	int result = claimed < left ? unpack_within(intake, bytes, claimed) : -EFBIG;

	if (result == -EFBIG && left)
		result = unpack_within(intake, bytes, left);
	if (result == -EFBIG)
		return error_set(intake->error, result,
				 "the request unpacks to more than the limit of %zu MiB",
				 INTAKE_UNPACKED_MAX / MIB);
	return result;
}

int intake_unpack(struct intake *intake, struct reader *bytes)
{
	int result = 0;

	for (int layers = 0; result == 0 && gzip_has_magic(bytes->at, reader_left(bytes)); layers++)
		result = layers < GZIP_LAYERS_MAX
				 ? unpack_layer(intake, bytes)
				 : error_set(intake->error, -EBADMSG, "the data is gzipped more than twice");
	return result;
}

int intake_add(struct intake *intake, const struct upload_source *source, struct profile *profile)
{
	auto_profile struct profile *owned = profile;

	if (intake->uploads.count == INTAKE_UPLOADS_MAX)
		return error_set(intake->error, -EFBIG,
				 "the request holds more than the limit of %d profiles", INTAKE_UPLOADS_MAX);
	if (vec_push(&intake->uploads, (struct upload){}) < 0)
		return profile_explain(-ENOMEM, intake->error);
	gate_hold(&intake->pass, UPLOAD_OVERHEAD);
	return upload_prepare(&intake->uploads.items[intake->uploads.count - 1], intake->call->caller.tenant,
			      source, take_pointer(owned), intake->error);
}

int intake_read_pprof(struct intake *intake, struct reader bytes, uint64_t *digest, struct profile **ret)
{
	int result = intake_unpack(intake, &bytes);

	if (result < 0)
		return result;
	*digest = upload_digest(*digest, bytes.at, reader_left(&bytes));
	return pprof_decode(bytes.at, reader_left(&bytes), ret, intake->error);
}

int intake_run(struct call *call, int (*read)(struct intake *intake, struct reader body, void *context),
	       void *context, struct error *error)
{
	auto_release(intake_free) struct intake intake = { call, error };
	struct reader body = reader_over(call->body.items, call->body.count);

	gate_hold(&intake.pass, call->body.count);
	gate_begin_decoding(&intake.pass);

	int result = connect_check_encoding(call, error) ?: intake_unpack(&intake, &body) ?: read(&intake, body, context);

	forget_unpacked(&intake);
	result = gate_end_decoding(error) ?: result;
	if (result == -EOVERFLOW || result == -E2BIG)
		return -EBADMSG;
	return result
		       ?: series_store_add(call->hub->series, call->caller.tenant, intake.uploads.items,
					   intake.uploads.count, error);
}
