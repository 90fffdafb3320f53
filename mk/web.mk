WEB_FILES = $(sort $(wildcard $(addprefix witness/web/,*.js *.css hub/*.js hub/*.css hub/*.html hub/*.svg)))
WEB_ASSETS = $(BUILD)/objects/witness/web/assets.o $(BUILD)/sanitized/witness/web/assets.o $(BUILD)/tidy/witness/web/assets.c.ok

# The compiler does not list what the assembler includes.
$(WEB_ASSETS): $(WEB_FILES)
$(WEB_ASSETS): SOURCE_FLAGS += -DWEB_FILES='"$(WEB_FILES:witness/web/%=%)"'
# Nor does ccache look at it.
$(WEB_ASSETS): export CCACHE_DISABLE = 1

.PHONY: test-browser lint-web format-web
test: test-browser
test-browser: test-needs
	@$(AGAIN) programs
	$(AS_ROOT) env PYTHONPATH=tests/system $(PYTEST) tests/browser $(PYTEST_ARGS)

WEB_TOOLS = $(BUILD)/web_tools
WEB_BIN = $(WEB_TOOLS)/node_modules/.bin
PRETTIER_ARGS = --log-level warn --use-tabs --tab-width 4 --print-width 120 --single-quote --arrow-parens avoid \
	$(filter %.js,$(WEB_FILES))

$(WEB_TOOLS)/node_modules/.package-lock.json: $(addprefix tests/browser/,package.json package-lock.json)
	$(call say,NPM)
	$(Q)command -v npm >/dev/null || scripts/need node
	$(Q)cp $^ $(WEB_TOOLS)
	$(Q)cd $(WEB_TOOLS) && npm ci --silent --ignore-scripts --no-audit --no-fund

lint: lint-web
lint-web: $(WEB_TOOLS)/node_modules/.package-lock.json
	@$(WEB_BIN)/prettier --check $(PRETTIER_ARGS)
	NODE_PATH=$(abspath $(WEB_TOOLS))/node_modules $(WEB_BIN)/eslint --max-warnings 0 \
		--config tests/browser/eslint.config.cjs witness tests
	$(WEB_BIN)/tsc --project witness/web/jsconfig.json

format: format-web
format-web: $(WEB_TOOLS)/node_modules/.package-lock.json
	@$(WEB_BIN)/prettier --write $(PRETTIER_ARGS)
