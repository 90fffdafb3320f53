.PHONY: demo
demo: all
	@demo/run $(abspath $(BUILD))/witness $(abspath $(BUILD))/demo
