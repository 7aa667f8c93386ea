# Builds and installs the C library: `make -C ffi install PREFIX=/usr/local`. docs/reference/c.md lists the variables.

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
DOCDIR ?= $(PREFIX)/share/doc/hublog
PROFILE ?= release
CARGO ?= cargo
CARGO_TARGET_DIR ?= ../target

VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' ../Cargo.toml)
# Goes up when a program built against an earlier header would break.
ABI_VERSION := 0
BUILT := $(CARGO_TARGET_DIR)/$(PROFILE:dev=debug)/libhublog_ffi
SOURCES := $(shell find src ../archive/src ../bindings/src ../cluster/src ../core/src -name '*.rs') $(wildcard ../Cargo.* ../*/Cargo.toml)
# c.md links to the other pages of the reference.
DOCS := $(wildcard ../docs/reference/*.md) ../LICENSE

ifeq ($(filter /%,$(firstword $(PREFIX))),)
$(error PREFIX has to be an absolute path)
endif

ifeq ($(shell uname -s),Darwin)
SHARED := dylib
SONAME := libhublog.$(ABI_VERSION).dylib
REAL_NAME := libhublog.$(ABI_VERSION).$(VERSION).dylib
PRIVATE_LIBS := -liconv -lm -framework Security -framework CoreFoundation
LINK := -dynamiclib -Wl,-force_load,"$(BUILT).a",-exported_symbol,'_hublog_*',-dead_strip,-install_name,@rpath/$(SONAME)
else
SHARED := so
SONAME := libhublog.so.$(ABI_VERSION)
REAL_NAME := $(SONAME).$(VERSION)
PRIVATE_LIBS := -lpthread -ldl -lm -lrt
# The library's threads may outlive a `dlclose`, so its code has to stay mapped.
LINK := -shared -Wl,--whole-archive "$(BUILT).a" -Wl,--no-whole-archive,--version-script=exports.map,--gc-sections \
    -Wl,-soname,$(SONAME),-z,nodelete,-z,defs,-z,relro,-z,now,-z,noexecstack,--as-needed
endif

# Rust links musl statically by default, which will not do for a shared library.
ifneq ($(findstring musl,$(shell $(CC) -dumpmachine 2>/dev/null)),)
export RUSTFLAGS += -C target-feature=-crt-static
endif

.PHONY: all install install-docs uninstall header

all: $(BUILT).$(SHARED)

# A file, so that `make && sudo make install` needs no cargo as root.
$(BUILT).a: $(SOURCES)
	$(CARGO) build --package hublog-ffi --profile $(PROFILE) --target-dir "$(CARGO_TARGET_DIR)"
	touch "$@"

# Linked here, since rustc would also export the C functions of the dependencies.
$(BUILT).$(SHARED): $(BUILT).a exports.map
	$(CC) $(LDFLAGS) -o "$@" $(LINK) $(PRIVATE_LIBS)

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
