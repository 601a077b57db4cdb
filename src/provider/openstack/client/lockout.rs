//! Keeps a wrong password from locking the service account.
//!
//! Logins with one password take turns, and after one refusal none is tried for a long while. The
//! guard belongs to the password, not the Region, so Regions that share an account share its one
//! try, and editing a Region grants no other.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use secrecy::ExposeSecret;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::address::CloudAddress;
use super::call::Service;
use crate::domain::text::fingerprint;
use crate::ports::CloudError;
use crate::provider::openstack::account::Account;

pub const PAUSE: Duration = Duration::from_mins(30);

/// Whether one password may be tried. A login holds the lock while it tries.
pub type Guard = Mutex<Refusal>;

/// The last refusal of a password, if any.
#[derive(Default)]
pub struct Refusal(Option<(Instant, CloudError)>);

impl Refusal {
    /// Repeats the refusal until the pause is over.
    pub fn check(&self) -> Result<(), CloudError> {
        match &self.0 {
            Some((at, error)) if at.elapsed() < PAUSE => Err(error.clone()),
            _ => Ok(()),
        }
    }

    pub fn record(&mut self, error: &CloudError) {
        self.0 = Some((Instant::now(), error.clone()));
    }
}

/// The guards of every password in use or on pause.
#[derive(Default)]
pub struct Guards(parking_lot::Mutex<HashMap<String, Arc<Guard>>>);

impl Guards {
    pub fn of(&self, address: &CloudAddress, account: &Account) -> Arc<Guard> {
        let mut guards = self.0.lock();
        guards.retain(|_, guard| {
            Arc::strong_count(guard) > 1 || guard.try_lock().is_ok_and(|it| it.check().is_err())
        });
        // The domain counts too: a wrong one is refused in the same words as a wrong password.
        let keystone = Service::Keystone.api_root(&address.endpoint);
        let password = account.password.expose_secret();
        let key = fingerprint([keystone.as_str(), &account.user_id, password, &account.domain_id]);
        guards.entry(key).or_default().clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_refusal_stands_until_the_pause_ends() {
        let mut refusal = Refusal::default();
        refusal.record(&CloudError::Refused("no".into()));
        tokio::time::advance(PAUSE - Duration::from_secs(1)).await;
        assert!(refusal.check().is_err());
        tokio::time::advance(Duration::from_secs(1)).await;
        assert!(refusal.check().is_ok());
    }
}
