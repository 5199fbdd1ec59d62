# The benchmarks, beside their peers. Run them on an idle machine.
BENCH = "$(PEERS)/bin/python" tests/bench/$(1).py
BENCH_RESULTS := $(BUILD)/bench

.PHONY: bench bench-ops

bench: all peers $(BUILD)/limits ## Time whole workloads beside XLA, ONNX Runtime and PyTorch.
	mkdir -p $(BENCH_RESULTS)
	$(BUILD)/limits > $(BENCH_RESULTS)/limits.json
	$(call BENCH,compare) --json $(BENCH_RESULTS)/workloads.json
	$(call BENCH,models)
	$(call BENCH,compile_scaling)
	$(call BENCH,report) $(BENCH_RESULTS)

bench-ops: all peers ## Time single ops on each dtype beside PyTorch.
	$(call BENCH,ops)

# It measures this machine, so it is built for it.
$(BUILD)/limits: tests/bench/limits.c
	$(CC) $(LANGUAGE) $(WARNINGS) -O2 -march=native -ffp-contract=fast $< -o $@
