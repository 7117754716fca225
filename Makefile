# Everything is built in the release profile, so libhdf5 and the other dependencies are compiled once.
export PATH := $(CURDIR)/.tools/bin:$(PATH)
CARGO_FLAGS := --release --locked

.PHONY: build demo test lint deb audit bench

build:
	scripts/install-tools build
	cargo build $(CARGO_FLAGS)

demo: build
	target/release/strainwatch demo

test:
	scripts/install-tools test
	cargo test $(CARGO_FLAGS) --features mpi

lint:
	scripts/install-tools test
	cargo fmt --check
	rustfmt --check --edition 2024 fuzz/fuzz_targets/*.rs
	cargo clippy $(CARGO_FLAGS) --all-targets --features mpi -- -D warnings
	RUSTDOCFLAGS="-D warnings" cargo doc $(CARGO_FLAGS) --lib --no-deps --features mpi

deb: build
	scripts/install-tools deb
	scripts/build-deb target/release/strainwatch target/debian

audit:
	scripts/check-dependencies

# `BENCH="headline similarity"` runs a part; docs/performance.md names them.
bench:
	scripts/bench $(BENCH)
