//! Connection options from the settings: address, login and TLS.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rumqttc::v5::MqttOptions;
use rumqttc::{NetworkOptions, TlsConfiguration, Transport};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, RootCertStore};

use crate::config::{Config, Mqtt};
use crate::files;

/// Far above the largest request, so that an oversized one still arrives and gets its error. The broker
/// discards what is larger still, so no message can force a reconnect.
pub const MOST_PACKET_BYTES: u32 = 16 << 20;

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let pem = files::read_text(path)?;
    let found: Vec<_> = CertificateDer::pem_slice_iter(pem.as_bytes())
        .collect::<Result<_, _>>()
        .with_context(|| format!("{} is not valid PEM", path.display()))?;
    ensure!(!found.is_empty(), "{} holds no PEM certificate", path.display());
    Ok(found)
}

fn tls(settings: &Mqtt) -> Result<ClientConfig> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match &settings.ca_file {
        Some(path) => certificates(path)?,
        None => rustls_native_certs::load_native_certs().certs,
    });
    ensure!(!roots.is_empty(), "there is no CA certificate to check the broker with: set mqtt.ca_file");
    let builder =
        ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots);
    let (Some(cert_file), Some(key_file)) = (&settings.cert_file, &settings.key_file) else {
        return Ok(builder.with_no_client_auth());
    };
    // The parser's error is left out, as it may quote the key.
    let key = PrivateKeyDer::from_pem_slice(files::read_text(key_file)?.as_bytes()).ok();
    let key = key.with_context(|| format!("{} holds no PEM private key", key_file.display()))?;
    let unusable = "cannot use mqtt.cert_file with mqtt.key_file";
    let key = builder.crypto_provider().key_provider.load_private_key(key).context(unusable)?;
    let identity = CertifiedKey::new(certificates(cert_file)?, key);
    // rustls cannot read a version 1 certificate, which is what Mosquitto's manual makes. Only the broker need read it.
    if let Err(error @ rustls::Error::InconsistentKeys(rustls::InconsistentKeys::KeyMismatch)) =
        identity.keys_match()
    {
        return Err(error).context(unusable);
    }
    Ok(builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity))))
}

/// The same at each start, so that a restart replaces the old session. Different on each machine and for each
/// data folder, so that devices which share a config file do not evict each other.
pub fn client_id(config: &Config) -> String {
    let machine = ["/etc/machine-id", "/proc/device-tree/serial-number", "/proc/sys/kernel/hostname"]
        .map(std::fs::read);
    let identity = format!("{:?} {}", machine.map(Result::ok), config.data_dir.display());
    let derived = format!("momentd-{}-{}", config.device, &files::sha256(identity.as_bytes())[..8]);
    config.mqtt.client_id.clone().unwrap_or(derived)
}

pub fn address(settings: &Mqtt) -> (String, u16) {
    match (&settings.url, settings.listen.ip()) {
        (Some(url), _) => (url.host.clone(), url.port),
        (None, std::net::IpAddr::V6(ip)) => (format!("[{ip}]"), settings.listen.port()),
        (None, ip) => (ip.to_string(), settings.listen.port()),
    }
}

pub fn options(settings: &Mqtt, client_id: &str) -> Result<MqttOptions> {
    let (url, (host, port)) = (settings.url.as_ref(), address(settings));
    let mut options = MqttOptions::new(client_id, host, port);
    let mut network = NetworkOptions::new();
    network.set_tcp_nodelay(true);
    options
        .set_keep_alive(Duration::from_secs(15))
        .set_connection_timeout(10)
        .set_clean_start(true)
        .set_network_options(network)
        .set_max_packet_size(Some(MOST_PACKET_BYTES));
    if let Some(username) = settings.username.as_ref().or(url.and_then(|url| url.username.as_ref())) {
        let from_file = settings.password_file.as_deref().map(files::read_secret).transpose()?;
        let from_url = url.and_then(|url| Some(url.password.clone()?.0));
        options.set_credentials(username, from_file.or(from_url).unwrap_or_default());
    }
    if url.is_some_and(|url| url.tls) {
        options.set_transport(Transport::tls_with_config(TlsConfiguration::Rustls(Arc::new(tls(settings)?))));
    }
    Ok(options)
}
