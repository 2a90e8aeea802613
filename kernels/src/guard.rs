//! Running something on every way out of a scope.

/// Calls its closure when it is dropped, by a panic too. It is never handed to code that could forget it.
pub struct OnExit<F: FnMut()>(pub F);

impl<F: FnMut()> Drop for OnExit<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}
