# Formatting and static checks, on tests and examples too. `make tidy/FILE.c` checks one file.
CODE_FOLDERS := server api ir store tests docs
C_SOURCES = $(call sources,$(CODE_FOLDERS))
C_FILES = $(C_SOURCES) $(call files,$(CODE_FOLDERS),*.h)
SHELL_SCRIPTS = $(shell grep -rlIE '^#!/(usr/)?bin/(env )?(ba)?sh' .ci deploy docs tests)

# Debian has no ruff, so one that is not on the PATH comes from conda-forge.
RUFF_ENV := $(or $(TMPDIR),/tmp)/graphkiln-ruff
RUFF := $(or $(shell command -v ruff),$(RUFF_ENV)/bin/ruff)

LINT_FLAGS := -DISA=baseline -Iir/public

# Following calls only a little way keeps the analyzer to a second or so a file.
ANALYZER := -Xclang -analyzer-config -Xclang mode=shallow

.PHONY: format lint lint-format lint-scripts lint-c

format: $(RUFF) ## Rewrite the C and the Python in the project's style.
	clang-format -i $(C_FILES)
	$(RUFF) format -q

lint: ## clang-format, clang-tidy, the compiler's warnings, shellcheck and ruff.
	@deploy/install-packages build test lint
	@$(MAKE) -s --keep-going --output-sync=target lint-format lint-scripts lint-c
	@echo "Lint found nothing."

lint-format:
	clang-format --dry-run --Werror $(C_FILES)

lint-scripts: $(RUFF)
	shellcheck $(SHELL_SCRIPTS)
	$(RUFF) check -q
	$(RUFF) format -q --diff

lint-c: $(addprefix tidy/,$(C_SOURCES))

tidy/%.c: %.c | $(ONNX_MESSAGES).h
	$(CC) $(LANGUAGE) $(WARNINGS) $(LINT_FLAGS) -Werror -fsyntax-only $<
	clang-tidy --quiet $< -- $(LANGUAGE) $(LINT_FLAGS) $(ANALYZER) -fno-caret-diagnostics

$(RUFF_ENV)/bin/ruff:
	@.ci/conda-env "$(RUFF_ENV)" 'ruff=0.16'
