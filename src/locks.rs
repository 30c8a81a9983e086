//! Locks by name, within one process. They keep requests from repeating each other's work.

use std::hash::Hash;
use std::sync::{Arc, Weak};

use foldhash::HashMap;
use tokio::sync::{Mutex, OwnedMutexGuard};

/// A lock's value lasts only while someone holds the lock or waits for it.
pub struct Locks<Name, T = ()>(std::sync::Mutex<HashMap<Name, Weak<Mutex<T>>>>);

impl<Name, T> Default for Locks<Name, T> {
    fn default() -> Self {
        Self(std::sync::Mutex::default())
    }
}

impl<Name: Hash + Eq, T: Default> Locks<Name, T> {
    pub async fn lock(&self, name: Name) -> OwnedMutexGuard<T> {
        self.find_or_add(name).lock_owned().await
    }

    fn find_or_add(&self, name: Name) -> Arc<Mutex<T>> {
        let mut locks = self.0.lock().expect("nothing panics under this lock");
        if let Some(lock) = locks.get(&name).and_then(Weak::upgrade) {
            return lock;
        }
        locks.retain(|_, lock| lock.strong_count() > 0);
        let lock = Arc::default();
        locks.insert(name, Arc::downgrade(&lock));
        lock
    }
}
