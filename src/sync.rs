//! Small helpers for threads.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// Locks `mutex` even if another thread panicked under it, so that one camera's fault stays its own.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A request to stop, which sleeping threads notice at once.
#[derive(Clone, Default)]
pub struct Stop(Arc<(Mutex<bool>, Condvar)>);

impl Stop {
    pub fn request(&self) {
        *lock(&self.0.0) = true;
        self.0.1.notify_all();
    }

    pub fn requested(&self) -> bool {
        *lock(&self.0.0)
    }

    pub fn on_drop(&self) -> StopOnDrop {
        StopOnDrop(self.clone())
    }

    /// Sleeps for `time`, and says whether to carry on.
    pub fn sleep(&self, time: Duration) -> bool {
        let waited = self.0.1.wait_timeout_while(lock(&self.0.0), time, |stop| !*stop);
        !*waited.unwrap_or_else(PoisonError::into_inner).0
    }
}

/// Makes the request when it is dropped.
pub struct StopOnDrop(Stop);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.request();
    }
}

/// Runs two jobs side by side.
pub fn both<A: Send, B>(first: impl FnOnce() -> A + Send, second: impl FnOnce() -> B) -> (A, B) {
    std::thread::scope(|scope| {
        let (first, second) = (scope.spawn(first), second());
        (first.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), second)
    })
}

/// A value that can be swapped. Whoever got the old one keeps it for as long as they need.
pub struct Current<T>(Arc<Mutex<Arc<T>>>);

impl<T> Current<T> {
    pub fn new(value: Arc<T>) -> Self {
        Self(Arc::new(Mutex::new(value)))
    }

    pub fn get(&self) -> Arc<T> {
        lock(&self.0).clone()
    }

    pub fn set(&self, value: Arc<T>) {
        // The old value may be slow to drop, so that waits until the lock is free.
        let _old = std::mem::replace(&mut *lock(&self.0), value);
    }
}

impl<T> Clone for Current<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
