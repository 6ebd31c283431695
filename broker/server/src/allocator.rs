//! The process's memory allocator.

use std::ffi::{c_int, c_long};

/// It keeps freed buffers for reuse, where glibc would unmap them and fault them in again.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// `mi_option_purge_delay`, which mimalloc's bindings do not name.
const PURGE_DELAY_OPTION: c_int = 15;
const SHORT_PURGE_DELAY_MS: c_long = 50;

#[expect(unsafe_code, reason = "mimalloc checks the option's number, and takes any value")]
unsafe extern "C" {
    safe fn mi_option_set(option: c_int, value: c_long);
    #[cfg(test)]
    safe fn mi_option_get(option: c_int) -> c_long;
}

/// By default freed memory is kept for a second, which under overload is over 100 MiB.
pub fn release_freed_memory_soon() {
    mi_option_set(PURGE_DELAY_OPTION, SHORT_PURGE_DELAY_MS);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_option_is_the_one_that_defaults_to_a_second() {
        assert_eq!(mi_option_get(PURGE_DELAY_OPTION), 1000);
    }
}
