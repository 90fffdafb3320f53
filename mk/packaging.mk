# make deb          a Debian package, in build/deb
# make image        a container image for each of IMAGE_ARCHES, in build/image
# make image-sign   signs those archives with COSIGN_KEY
# make image-push   pushes the image to IMAGE, and signs it there with COSIGN_KEY
DEB_MAINTAINER ?= The Witness authors <witness@example.org>
DEB = $(BUILD)/deb

IMAGE ?= localhost/witness
IMAGE_ARCHES ?= amd64 arm64
IMAGES = $(abspath $(BUILD))/image
IMAGE_ARCHIVES = $(IMAGE_ARCHES:%=$(IMAGES)/witness-$(VERSION)-%.tar)
programs_for = $(BUILD)$(addprefix /,$(filter-out $(HOST_ARCH),$(1)))
# Its store is in the build folder, so that the host's own images are left alone.
BUILDAH = $(AS_ROOT) buildah --root $(IMAGES)/store --runroot $(IMAGES)/run --storage-driver vfs

# Debian 12 has neither cosign nor Kubernetes. They are taken from conda-forge, unless they are on PATH.
CONDA = $(HOME)/.cache/witness
COSIGN ?= $(or $(shell command -v cosign),$(CONDA)/cosign/bin/cosign)
KUBERNETES = $(CONDA)/kubernetes/bin

.PHONY: deb deb-file image image-files image-archives image-sign image-push

deb: deb-file
	lintian --allow-root --fail-on error,warning $(DEB)/witness_$(VERSION)_$(HOST_ARCH).deb

deb-file: all
	@scripts/need deb
	rm -rf $(DEB) && mkdir -p $(DEB)/source && cp -r packaging/debian $(DEB)/source
	sed -i 's/@VERSION@/$(VERSION)/; s/@CAPABILITIES@/$(PTOP_CAPABILITIES)/; s/@MAINTAINER@/$(DEB_MAINTAINER)/' \
		$(DEB)/source/debian/*
	sed -i "s/@DATE@/$$(git log -1 --format=%cD 2>/dev/null || date -R)/" $(DEB)/source/debian/changelog
	cd $(DEB)/source && MAKEFLAGS= SOURCE="$(CURDIR)" PROGRAMS="$(abspath $(BUILD))" DH_QUIET=1 \
		dpkg-buildpackage --build=binary --no-sign --no-pre-clean

image: all
	@scripts/need image
	@$(if $(filter $(OTHER_ARCH),$(IMAGE_ARCHES)),$(FOR_OTHER_ARCH))
	@$(MAKE) --no-print-directory image-archives

# One archive a processor, for `docker load`, and one OCI layout that holds them all, for a registry.
image-archives: $(IMAGE_ARCHIVES)
	$(AS_ROOT) rm -rf $(IMAGES)/oci
	$(BUILDAH) manifest create all $(IMAGE_ARCHIVES:%=docker-archive:%) >/dev/null
	$(BUILDAH) manifest push --quiet --all --rm --format oci all oci:$(IMAGES)/oci:$(VERSION)
	$(AS_ROOT) chown -R $$(id -u):$$(id -g) $(IMAGES)
	cd $(IMAGES) && sha256sum $(notdir $(IMAGE_ARCHIVES)) >SHA256SUMS

lay_out_image = $(AS_ROOT) packaging/image/rootfs $(1) $(call programs_for,$(1)) $(BUILD) $(PTOP_CAPABILITIES) $(2)

define image_archive
$(IMAGES)/witness-$(VERSION)-$(1).tar: $(addprefix $(call programs_for,$(1))/,witness ptop) Containerfile packaging/image/rootfs
	@mkdir -p $$(@D) && rm -f $$@
	$(call lay_out_image,$(1),$(IMAGES)/$(1))
	$(BUILDAH) build --quiet --pull-never --platform linux/$(1) --build-context files=$(IMAGES)/$(1) \
		--file Containerfile --tag docker-archive:$$@:localhost/witness:$(VERSION) packaging/image
	$(AS_ROOT) rm -rf $(IMAGES)/store $(IMAGES)/$(1)
endef
$(foreach arch,$(IMAGE_ARCHES),$(eval $(call image_archive,$(arch))))

# For the Containerfile.
image-files: all
	$(call lay_out_image,$(HOST_ARCH),$(IMAGES)/native)

# A key of your own needs no transparency log, and nothing is sent to one.
SIGN = --yes --tlog-upload=false --key $(or $(COSIGN_KEY),$(error name the private key, as in COSIGN_KEY=cosign.key))

image-sign: image $(COSIGN)
	$(COSIGN) sign-blob $(SIGN) --output-signature $(IMAGES)/SHA256SUMS.sig $(IMAGES)/SHA256SUMS >/dev/null

image-push: image $(COSIGN)
	$(if $(filter localhost/%,$(IMAGE)),$(error name your registry, as in IMAGE=registry.example.com/witness))
	skopeo copy $(SKOPEO_OPTIONS) --all --digestfile $(IMAGES)/digest oci:$(IMAGES)/oci:$(VERSION) docker://$(IMAGE):$(VERSION)
	$(COSIGN) sign $(SIGN) --recursive $(IMAGE)@$$(cat $(IMAGES)/digest)

$(CONDA)/cosign/bin/cosign:
	micromamba create -y -q -p $(CONDA)/cosign -c conda-forge cosign=2

$(KUBERNETES)/kube-apiserver:
	micromamba create -y -q -p $(CONDA)/kubernetes -c conda-forge kubernetes-server=1.34 kubernetes-node=1.34 \
		kubernetes-client=1.34 kubernetes-helm etcd

# CI has time for the package's checks and the chart's. The rest of tests/vm/shipped boots whole systems.
.PHONY: shipped-needs test-fresh
test-vm: TEST_ENV += KUBERNETES=$(KUBERNETES) COSIGN=$(COSIGN)
test-vm: shipped-needs
shipped-needs: vm-needs $(KUBERNETES)/kube-apiserver $(if $(CI),,$(COSIGN))
	@scripts/need chart $(if $(CI),,shipped)
	@$(MAKE) --no-print-directory deb $(if $(CI),,image)

# Runs FRESH in a clone of HEAD, in a new Debian 12 that has only make and git.
FRESH ?= make demo test
test-fresh:
	@scripts/need shipped
	$(AS_ROOT) tests/vm/fresh-debian '$(FRESH)'
