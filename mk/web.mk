WEB_FILES = $(wildcard witness/web/*.js witness/web/*.css)

# The compiler does not list what the assembler includes.
$(BUILD)/objects/witness/web/assets.o $(BUILD)/sanitized/witness/web/assets.o: $(WEB_FILES)

.PHONY: test-browser lint-web
test: test-browser
test-browser: test-needs
	@$(AGAIN) programs
	PYTHONPATH=tests/system $(PYTEST) tests/browser $(PYTEST_ARGS)

lint: lint-web
lint-web:
	@scripts/need lint
	NODE_PATH=/usr/share/nodejs eslint --format unix --max-warnings 0 witness/web
