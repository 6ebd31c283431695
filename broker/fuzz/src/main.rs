//! libFuzzer's entry. `KLAMM_FUZZ_TARGET` names the target, whose seeds are written to `./seeds`.

#![no_main]

use std::sync::LazyLock;

use klamm_fuzz::Target;

static TARGET: LazyLock<&Target> = LazyLock::new(Target::from_environment);

libfuzzer_sys::fuzz_target!(init: TARGET.write_seeds(), |input: &[u8]| (TARGET.run)(input));
