//! Marks each request with the account that has published it, for the audit log.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use rmqtt::hook::{Handler, HookResult, Parameter, ReturnType};
use rmqtt::types::Publish;

use super::stalled::Clients;
use crate::daemon;
use crate::sync::lock;
use crate::transport::mqtt::{ACCOUNT, Topics};

pub struct Stamp {
    pub topics: Topics,
    pub clients: Arc<Mutex<Clients>>,
}

impl Stamp {
    /// Whatever account the message claims for itself is taken out.
    fn stamped(&self, asked: &Parameter) -> Option<Publish> {
        let Parameter::MessagePublish(_, from, message) = asked else { return None };
        daemon::find(self.topics.leaf_of(&message.topic))?;
        // A last will may be sent when another client has taken the address.
        let client = from.id.remote_addr.filter(|_| from.is_custom());
        let account = client.and_then(|client| lock(&self.clients).account_of(client));
        let mut message = Publish::clone(message);
        let properties = &mut message.properties.get_or_insert_default().user_properties;
        properties.retain(|(key, _)| &**key != ACCOUNT);
        properties.extend(account.map(|id| (ACCOUNT.into(), id.to_string().into())));
        Some(message)
    }
}

#[async_trait]
impl Handler for Stamp {
    async fn hook(&self, asked: &Parameter, _: Option<HookResult>) -> ReturnType {
        (true, self.stamped(asked).map(HookResult::Publish))
    }
}
