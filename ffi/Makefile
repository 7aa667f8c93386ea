# Builds and installs the C library: `make -C ffi install PREFIX=/usr/local`. docs/reference/c.md lists the variables.

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
DOCDIR ?= $(PREFIX)/share/doc/hublog
PROFILE ?= release
CARGO ?= cargo
CARGO_TARGET_DIR ?= ../target

VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' ../Cargo.toml)
ABI_VERSION := $(shell sed -n 's/^const ABI_VERSION: u32 = \(.*\);/\1/p' build.rs)
BUILT := $(CARGO_TARGET_DIR)/$(PROFILE:dev=debug)/libhublog_ffi
SOURCES := $(shell find src ../archive/src ../bindings/src ../cluster/src ../core/src -name '*.rs') build.rs $(wildcard ../Cargo.* ../*/Cargo.toml)
# c.md links to the other pages of the reference.
DOCS := $(wildcard ../docs/reference/*.md) ../LICENSE

ifeq ($(filter /%,$(firstword $(PREFIX))),)
$(error PREFIX has to be an absolute path)
endif

ifeq ($(shell uname -s),Darwin)
SHARED := dylib
SONAME := libhublog.$(ABI_VERSION).dylib
REAL_NAME := libhublog.$(ABI_VERSION).$(VERSION).dylib
PRIVATE_LIBS := -liconv -lm
else
SHARED := so
SONAME := libhublog.so.$(ABI_VERSION)
REAL_NAME := $(SONAME).$(VERSION)
PRIVATE_LIBS := -lpthread -ldl -lm -lrt
endif

# Rust links musl statically by default, and then makes no shared libraries.
ifneq ($(findstring musl,$(shell $(CC) -dumpmachine 2>/dev/null)),)
export RUSTFLAGS += -C target-feature=-crt-static
endif

.PHONY: all install install-docs uninstall header

all: $(BUILT).a

# A file, so that `make && sudo make install` needs no cargo as root.
$(BUILT).a: $(SOURCES)
	$(CARGO) build --package hublog-ffi --profile $(PROFILE) --target-dir "$(CARGO_TARGET_DIR)"
	touch "$@"

install: all install-docs
	install -d "$(DESTDIR)$(LIBDIR)/pkgconfig" "$(DESTDIR)$(INCLUDEDIR)"
	install -m 644 include/hublog.h "$(DESTDIR)$(INCLUDEDIR)"
	install -m 644 "$(BUILT).a" "$(DESTDIR)$(LIBDIR)/libhublog.a"
	install -m 755 "$(BUILT).$(SHARED)" "$(DESTDIR)$(LIBDIR)/$(REAL_NAME)"
	ln -sf $(REAL_NAME) "$(DESTDIR)$(LIBDIR)/$(SONAME)"
	ln -sf $(SONAME) "$(DESTDIR)$(LIBDIR)/libhublog.$(SHARED)"
	sed -e 's|@PREFIX@|$(PREFIX)|' -e 's|@LIBDIR@|$(LIBDIR)|' -e 's|@INCLUDEDIR@|$(INCLUDEDIR)|' \
	    -e 's|@VERSION@|$(VERSION)|' -e 's|@PRIVATE_LIBS@|$(PRIVATE_LIBS)|' \
	    hublog.pc.in > "$(DESTDIR)$(LIBDIR)/pkgconfig/hublog.pc"
	chmod 644 "$(DESTDIR)$(LIBDIR)/pkgconfig/hublog.pc"

# A link to what is not installed becomes its text.
install-docs:
	install -d "$(DESTDIR)$(DOCDIR)"
	umask 022 && for name in $(DOCS); do \
	    sed -E 's,\[([^]]*)\]\(\.\./[^)]*\),\1,g' $$name > "$(DESTDIR)$(DOCDIR)/$${name##*/}" || exit; \
	done

uninstall:
	rm -f "$(DESTDIR)$(INCLUDEDIR)/hublog.h"
	for name in $(notdir $(DOCS)); do rm -f "$(DESTDIR)$(DOCDIR)/$$name"; done
	for name in libhublog.a libhublog.$(SHARED) $(SONAME) $(REAL_NAME) pkgconfig/hublog.pc; do \
	    rm -f "$(DESTDIR)$(LIBDIR)/$$name"; \
	done

header:
	HUBLOG_WRITE_HEADER=1 $(CARGO) test --package hublog-ffi --test header
