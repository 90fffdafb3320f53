#include "witness/hub/audit.h"

int audit_record(sqlite3 *db, struct actor actor, const char *action, const char *detail, struct error *error)
{
	return control_run(db,
			   "INSERT INTO audit (tenant, id, actor, action, detail) "
			   "SELECT ?1, coalesce(max(id), 0) + 1, ?2, ?3, ?4 FROM audit WHERE tenant = ?1",
			   TEXTS(actor.tenant, actor.name, action, detail), error);
}

int audit_list(sqlite3 *db, const char *tenant, int64_t before, int64_t limit, json_t **ret,
	       struct error *error)
{
	return control_rows(db,
			    "SELECT id, at, actor, action, detail FROM audit WHERE tenant = ?1 AND id < ?2 "
			    "ORDER BY id DESC LIMIT ?3",
			    TEXTS(tenant, NUMBER(before), NUMBER(limit)), ret, error);
}
