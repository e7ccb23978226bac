//! Says which broker failed, how, and what to do.

use rumqttc::v5::mqttbytes::Error as PacketError;
use rumqttc::v5::mqttbytes::v5::{ConnectReturnCode, DisconnectReasonCode, PubAckReason};
use rumqttc::v5::{ConnectionError, StateError};

use super::connect::address;
use crate::config::Mqtt;
use crate::name::excerpt;

/// Words in rustls's errors, which reach us wrapped in several ways, and what they mean to an integrator.
const TLS_CAUSES: [(&str, &str); 8] = [
    (
        "UnsupportedCertVersion",
        "its certificate is X.509 version 1: issue it again, with a subjectAltName for this address",
    ),
    (
        "not valid for any names",
        "its certificate has no subjectAltName, and a common name does not count: issue it again with one",
    ),
    ("not valid for name", "its certificate is for another name: put that in mqtt.url"),
    ("CaUsedAsEndEntity", "it shows a CA's certificate as its own: issue it one with CA:FALSE"),
    ("UnknownIssuer", "nothing vouches for its certificate: name its CA in mqtt.ca_file"),
    ("certificate expired", "its certificate has expired, or this machine's clock is wrong"),
    ("not valid yet", "its certificate is not valid yet, or this machine's clock is wrong"),
    ("received fatal alert", "it refused the handshake: check mqtt.cert_file and mqtt.key_file"),
];
/// Mosquitto answers with this when a message is over its `message_size_limit`, though a PUBACK has no such reason.
const PACKET_TOO_LARGE: u8 = 0x95;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Trouble {
    #[error("{0}")]
    Away(String),
    /// By its ACL.
    #[error("{0}")]
    Forbidden(String),
    /// For any other reason.
    #[error("{0}")]
    Refused(String),
}

pub fn is_forbidden(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(Trouble::Forbidden(_)))
}

impl Trouble {
    /// `None` if the broker took the message, which `what` names.
    pub fn of_message(reason: PubAckReason, what: &str) -> Option<Self> {
        match reason {
            PubAckReason::Success | PubAckReason::NoMatchingSubscribers => None,
            PubAckReason::NotAuthorized => {
                Some(Self::Forbidden(format!("the broker refused {what}: check its ACL")))
            }
            reason => {
                Some(Self::Refused(format!("the broker refused {what} ({reason:?}): check its limits")))
            }
        }
    }

    pub fn of_connection(settings: &Mqtt, error: &ConnectionError) -> Self {
        use ConnectReturnCode::{BadUserNamePassword, NotAuthorized};
        use ConnectionError::{ConnectionRefused, MqttState};
        let (host, port) = address(settings);
        let broker = format!("the broker at {host}:{port}");
        Self::Refused(match error {
            ConnectionRefused(NotAuthorized) if settings.url.is_none() => format!(
                "{broker} refused this user: run this as root or the daemon's user, or add this one to allow_users in the daemon's settings"
            ),
            ConnectionRefused(NotAuthorized | BadUserNamePassword) => {
                format!("{broker} refused the login: check mqtt.username and mqtt.password_file")
            }
            ConnectionRefused(code) => format!("{broker} refused the connection ({code:?})"),
            MqttState(
                StateError::Deserialization(PacketError::InvalidConnectReturnCode(PACKET_TOO_LARGE))
                | StateError::ServerDisconnect { reason_code: DisconnectReasonCode::PacketTooLarge, .. },
            ) => format!("{broker} takes no message so large"),
            MqttState(StateError::OutgoingPacketTooLarge { pkt_size, max }) => {
                format!("{broker} takes packets of at most {max} bytes, and one needs {pkt_size}")
            }
            MqttState(StateError::ServerDisconnect { reason_code, reason_string }) => {
                let said = reason_string.as_deref().map(|said| format!(", saying {:?}", excerpt(said)));
                format!("{broker} hung up ({reason_code:?}){}", said.unwrap_or_default())
            }
            error => {
                let error = error.to_string();
                match TLS_CAUSES.iter().find(|(words, _)| error.contains(words)) {
                    Some((_, cause)) => format!("no connection to {broker}, as {cause} ({error})"),
                    None => return Self::Away(format!("no connection to {broker}: {error}")),
                }
            }
        })
    }
}
