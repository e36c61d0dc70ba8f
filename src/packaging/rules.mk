# Installing, and the tarball. The Makefile includes this.

PREFIX ?= /usr/local
# The installed library loses its symbol table, a sixth of its size. STRIP=true keeps it.
STRIP ?= strip
# A C library old enough for the tarball, as conda-forge's sysroot_linux-64 has.
OLDEST_GLIBC := 2.28
SYSROOT ?= $(abspath $(CARGO_TARGET_DIR))/sysroot/x86_64-conda-linux-gnu/sysroot

ROOT = $(DESTDIR)$(PREFIX)
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
API_VERSION := $(shell sed -n 's/.*c"\(.*\)-millrace".*/\1/p' src/capi/c_api/mod.rs)
PC_PREFIX ?= $(shell realpath -ms "$(PREFIX)")
FILL_IN = sed -e 's|@PREFIX@|$(PC_PREFIX)|; s|@VERSION@|$(VERSION)|; s|@API_VERSION@|$(API_VERSION)|; s|@SYSTEM_LIBS@|$(SYSTEM_LIBS)|'

.PHONY: install dist test-dist
install: $(LIBRARY) $(COMMAND) $(if $(filter yes,$(OBJECT_STORE)),object-store)
	install -d "$(ROOT)/bin" "$(ROOT)/include" "$(ROOT)/lib/pkgconfig" "$(ROOT)/lib/cmake/Millrace"
	install -m 755 --strip --strip-program=$(STRIP) $(COMMAND) "$(ROOT)/bin"
	install -m 755 --strip --strip-program=$(STRIP) $(LIBRARY) "$(ROOT)/lib"
	install -m 644 $(ARCHIVE) "$(ROOT)/lib"
	$(STRIP) --strip-debug --remove-section=.llvmbc --remove-section=.llvmcmd "$(ROOT)/lib/libtensorflow.a"
	for name in $(ALIASES); do ln -sf $(SONAME) "$(ROOT)/lib/$$name"; done
	cp -R include/. "$(ROOT)/include"
	for name in tensorflow tensorflow-static; do \
	  $(FILL_IN) src/packaging/$$name.pc.in > "$(ROOT)/lib/pkgconfig/$$name.pc" || exit; done
	for name in MillraceConfig MillraceConfigVersion; do \
	  $(FILL_IN) src/packaging/$$name.cmake.in > "$(ROOT)/lib/cmake/Millrace/$$name.cmake" || exit; done
ifeq ($(OBJECT_STORE),yes)
	install -m 755 $(STORE_PLUGIN) "$(ROOT)/lib"
endif

TRIPLE = $(or $(TARGET),$(shell rustc --print host-tuple))
TARBALL = $(OUT)/millrace-$(VERSION)-linux-$(firstword $(subst -, ,$(TRIPLE))).tar.gz
STAGE := $(OUT)/dist
# The compiler names its own machine's folders too, so these must come first. Its libgcc_s needs its own glibc.
OLD_LDFLAGS = --sysroot=$(SYSROOT) -B$(SYSROOT)/usr/lib64 -L$(SYSROOT)/usr/lib64 -Wl,--allow-shlib-undefined

# Only the last step of each build is done again, since a symbol gets its version when it is linked.
dist: | $(SYSROOT)
	rm -rf $(STAGE) $(LIBRARY)
	$(MAKE) install DESTDIR= PREFIX=$(STAGE) PC_PREFIX='$$$${pcfiledir}/../..' LDFLAGS='$(OLD_LDFLAGS) $(LDFLAGS)'
	newest=$$(readelf --version-info $(STAGE)/bin/* $(STAGE)/lib/*.so* | sed -n 's/.*Name: GLIBC_\([^ ]*\).*/\1/p' | sort -V | tail -1); \
	  printf '%s\n' "$${newest:?}" $(OLDEST_GLIBC) | sort --check=quiet -V || { echo "The build asks for GLIBC_$$newest."; exit 1; }
	cp LICENSE $(STAGE)
	python3 src/packaging/licences.py $(TRIPLE) Cargo.toml $(if $(filter yes,$(OBJECT_STORE)),src/object_store/Cargo.toml) \
	  > $(STAGE)/THIRD_PARTY_TF_C_LICENSES
	cd $(STAGE) && tar --owner=0 --group=0 --numeric-owner --sort=name -czf ../dist.partial *
	mv $(OUT)/dist.partial $(TARBALL)
	@echo $(TARBALL)

$(SYSROOT):
	@command -v micromamba >/dev/null || { echo "Install micromamba, or set SYSROOT to a copy of glibc $(OLDEST_GLIBC)."; exit 1; }
	micromamba create --yes --quiet --prefix $(abspath $(CARGO_TARGET_DIR))/sysroot --override-channels --channel conda-forge \
	  sysroot_linux-64=$(OLDEST_GLIBC)

test-dist: dist
	@capi-tests/packaged/run $(TARBALL)
