PTOP_GROUP = witness
PTOP_CAPABILITIES = cap_bpf,cap_perfmon,cap_sys_ptrace,cap_dac_read_search,cap_sys_admin=p
PTOP_PATH = $(PREFIX)/libexec/witness/ptop
UNITS = $(notdir $(wildcard packaging/systemd/*.service))
UNIT_DIR ?= $(PREFIX)/lib/systemd/system
ACCOUNTS_PATH = $(PREFIX)/lib/sysusers.d/witness.conf
COMPLETION_PATH = $(PREFIX)/share/bash-completion/completions/witness
MAN_PAGES = $(notdir $(wildcard docs/man/*.[58]))
man_path = $(DESTDIR)$(PREFIX)/share/man/man$(subst .,,$(suffix $(1)))/$(1)
# Staging under DESTDIR needs no privilege, and uses none.
AS_INSTALLER = $(if $(DESTDIR),,$(AS_ROOT))
WITH_SBIN = env PATH="$$PATH:/usr/sbin:/sbin"

.PHONY: install uninstall
install: all
	$(AS_INSTALLER) install -D -m 0755 $(BUILD)/witness "$(DESTDIR)$(PREFIX)/bin/witness"
	$(AS_INSTALLER) install -D -m 0750 $(BUILD)/ptop "$(DESTDIR)$(PTOP_PATH)"
	$(Q)$(foreach page,$(MAN_PAGES),$(AS_INSTALLER) install -D -m 0644 docs/man/$(page) "$(call man_path,$(page))" &&) true
	$(AS_INSTALLER) install -D -m 0644 packaging/completion/witness "$(DESTDIR)$(COMPLETION_PATH)"
	$(AS_INSTALLER) install -D -m 0644 packaging/systemd/witness.sysusers "$(DESTDIR)$(ACCOUNTS_PATH)"
	$(Q)$(foreach unit,$(UNITS),sed 's|=/usr/bin/|=$(PREFIX)/bin/|' packaging/systemd/$(unit) | \
		$(AS_INSTALLER) install -D -m 0644 /dev/stdin "$(DESTDIR)$(UNIT_DIR)/$(unit)" &&) true
ifeq ($(DESTDIR),)
	$(AS_ROOT) $(WITH_SBIN) groupadd --force --system $(PTOP_GROUP)
	$(AS_ROOT) chown root:$(PTOP_GROUP) "$(PTOP_PATH)"
	$(AS_ROOT) $(WITH_SBIN) setcap $(PTOP_CAPABILITIES) "$(PTOP_PATH)"
	@printf '%s\n' '' 'Installed. Root can capture now. For another user:' \
		'  1. usermod -aG $(PTOP_GROUP) USER, then log in again' \
		'  2. list what may be captured in /etc/witness/targets.json (man witness-targets)' \
		'  3. witness doctor'
else
	@printf '%s\n' '' 'Staged. The package must run these on the target, in this order, since chown clears capabilities:' \
		'  groupadd --force --system $(PTOP_GROUP)' \
		'  chown root:$(PTOP_GROUP) $(PTOP_PATH)' \
		'  setcap $(PTOP_CAPABILITIES) $(PTOP_PATH)'
endif

uninstall:
	$(AS_INSTALLER) rm -f "$(DESTDIR)$(PREFIX)/bin/witness" "$(DESTDIR)$(PTOP_PATH)" \
		"$(DESTDIR)$(COMPLETION_PATH)" "$(DESTDIR)$(ACCOUNTS_PATH)" $(UNITS:%="$(DESTDIR)$(UNIT_DIR)/%") \
		$(foreach page,$(MAN_PAGES),"$(call man_path,$(page))")
	$(AS_INSTALLER) rm -fd "$(DESTDIR)$(PREFIX)/libexec/witness"
	@echo 'The group $(PTOP_GROUP), the target list and every history are left as they are.'
