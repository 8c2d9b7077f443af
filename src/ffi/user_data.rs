//! A host's pointer, and the callback that ends its life.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use libc::c_void;

/// Calls `destroy` when dropped, but only once adopted: a call that fails leaves the data with the host.
pub(super) struct UserData {
    pub pointer: *mut c_void,
    destroy: Option<unsafe extern "C" fn(*mut c_void)>,
    adopted: AtomicBool,
}

// SAFETY: the pointer is only handed back to the host, which the header tells on which threads.
unsafe impl Send for UserData {}
// SAFETY: as above.
unsafe impl Sync for UserData {}

impl UserData {
    pub fn new(pointer: *mut c_void, destroy: Option<unsafe extern "C" fn(*mut c_void)>) -> Self {
        Self { pointer, destroy, adopted: AtomicBool::new(false) }
    }

    pub fn adopt(&self) {
        self.adopted.store(true, Relaxed);
    }
}

impl Drop for UserData {
    fn drop(&mut self) {
        if let Some(destroy) = self.destroy.filter(|_| self.adopted.load(Relaxed)) {
            // SAFETY: the host gave this callback for this pointer, and it is called once.
            unsafe { destroy(self.pointer) };
        }
    }
}
