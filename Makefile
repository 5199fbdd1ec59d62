BUILD ?= build
CFLAGS ?= -O2 -g

LIBRARIES := jansson nettle libxxhash sqlite3 libmicrohttpd
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes \
	-Wno-missing-field-initializers
COMPILE = $(CC) -std=c11 -D_GNU_SOURCE -I. -fopenmp $(WARNINGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP
LINK = $(CC) -fopenmp $(CFLAGS) $(LDFLAGS)
LDLIBS = $(shell pkg-config --libs $(LIBRARIES)) -ldnnl -lsleef -lstdc++ -lm

sources = $(sort $(shell find $(1) -name '*.c' 2>/dev/null))
objects = $(patsubst %.c,$(BUILD)/%.o,$(1))

# Each vector kernel is one source, built once for each instruction set.
KERNEL_SOURCES := $(call sources,ir/runtime/kernels)
KERNEL_FLAGS := -ffp-contract=fast -fno-math-errno -fno-trapping-math -ftree-vectorize
ISAS := baseline $(if $(filter x86_64-%,$(shell $(CC) -dumpmachine)),avx2 avx512)
ISA_FLAGS_avx2 := -march=x86-64-v3
ISA_FLAGS_avx512 := -march=x86-64-v4 -mprefer-vector-width=512
KERNEL_OBJECTS := $(foreach isa,$(ISAS),$(KERNEL_SOURCES:%.c=$(BUILD)/%.$(isa).o))

LIBRARY_OBJECTS := $(call objects,$(filter-out $(KERNEL_SOURCES),$(call sources,ir))) \
	$(KERNEL_OBJECTS)
SERVICE_OBJECTS := $(call objects,$(filter-out server/main.c,$(call sources,server api store)))
SUPPORT_OBJECTS := $(call objects,$(call sources,tests/support))
SUITES := $(patsubst %.c,$(BUILD)/%,$(filter %_test.c,$(call sources,tests)))

.PHONY: all test
.SECONDARY:

all: $(BUILD)/libgraphkiln.a

$(BUILD)/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -c $< -o $@

define kernel_rule
$$(BUILD)/%.$(1).o: %.c
	@mkdir -p $$(@D)
	$$(COMPILE) $$(KERNEL_FLAGS) $$(ISA_FLAGS_$(1)) -DISA=$(1) -c $$< -o $$@
endef
$(foreach isa,$(ISAS),$(eval $(call kernel_rule,$(isa))))

$(BUILD)/libgraphkiln.a: $(LIBRARY_OBJECTS)
$(BUILD)/libservice.a: $(SERVICE_OBJECTS)
$(BUILD)/libsupport.a: $(SUPPORT_OBJECTS)
$(BUILD)/%.a:
	@rm -f $@
	$(AR) qcs $@ $^

$(BUILD)/%_test: $(BUILD)/%_test.o $(BUILD)/libsupport.a $(BUILD)/libservice.a \
		$(BUILD)/libgraphkiln.a
	$(LINK) $^ $(shell pkg-config --libs check) $(LDLIBS) -o $@

test: $(SUITES)
	@for suite in $^; do $$suite || exit 1; done

-include $(shell find $(BUILD) -name '*.d' 2>/dev/null)
