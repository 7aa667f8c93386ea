#![expect(deprecated, reason = "ring is the provider that the command has")]

use std::fs;
use std::process::Command;
use std::sync::Arc;

use tokio_rustls::rustls::crypto::ring::default_provider;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{ConfigBuilder, RootCertStore, ServerConfig, WantsVerifier};

use super::bridge::{Bridge, await_records, data, open};
use super::broker::Kafka;
use super::gateway::{Rules, with_gateway};
use crate::sandbox::Sandbox;

fn server() -> ConfigBuilder<ServerConfig, WantsVerifier> {
    ServerConfig::builder_with_provider(Arc::new(default_provider())).with_safe_default_protocol_versions().unwrap()
}

/// Writes `NAME.pem` and `NAME.key`.
fn certificate(sandbox: &Sandbox, name: &str, address: &str) -> (CertificateDer<'static>, PrivateKeyDer<'static>) {
    let arguments = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN={name} -out {name}.pem \
         -keyout {name}.key -addext subjectAltName=IP:{address} -addext basicConstraints=CA:FALSE"
    );
    let made = Command::new("openssl").args(arguments.split(' ')).current_dir(sandbox.path("")).output().unwrap();
    assert!(made.status.success(), "{made:?}");
    let [certificate, key] = ["pem", "key"].map(|ending| sandbox.path(&format!("{name}.{ending}")));
    (CertificateDer::from_pem_file(certificate).unwrap(), PrivateKeyDer::from_pem_file(key).unwrap())
}

#[test]
fn both_directions_log_in_over_tls_and_the_password_shows_nowhere() {
    let sandbox = Sandbox::new();
    let (own, key) = certificate(&sandbox, "broker", "127.0.0.1");
    let mut clients = RootCertStore::empty();
    clients.add(certificate(&sandbox, "client", "127.0.0.1").0).unwrap();
    let verifier =
        WebPkiClientVerifier::builder_with_provider(Arc::new(clients), Arc::new(default_provider())).build().unwrap();
    let tls = server().with_client_cert_verifier(verifier).with_single_cert(vec![own], key).unwrap();
    let rules = Rules { tls: Some(Arc::new(tls)), credentials: Some(b"\0hub\0right-secret"), ..Rules::default() };
    open(&sandbox, "a").append("t", "private").unwrap();
    fs::write(sandbox.path("debug"), "debug=all\nsasl.password=right-secret").unwrap();
    with_gateway(Kafka::mock(1, 1), &rules, |kafka| {
        let start = |arguments: &str, password: &str| {
            let arguments = format!("{arguments} --sasl plain --tls-cert client.pem --tls-key client.key");
            let mut command = Bridge::command(&sandbox, kafka, &arguments);
            command.env("HUBLOG_KAFKA_USERNAME", "hub").env("HUBLOG_KAFKA_PASSWORD", password);
            Bridge::spawn(command)
        };
        for direction in ["a to-kafka", "b from-kafka"] {
            let wrong = start(&format!("{direction} --tls-ca broker.pem"), "wrong-secret");
            let untrusted = start(&format!("{direction} --tls-ca client.pem"), "right-secret");
            start(direction, "").await_exit(2, &["HUBLOG_KAFKA_PASSWORD"]);
            assert!(!wrong.await_exit(1, &["cannot connect", "not [secret]"]).contains("-secret"));
            untrusted.await_exit(1, &["cannot connect", "certificate"]);
        }
        let bridges = [
            start("a to-kafka --tls-ca broker.pem --kafka-config debug", ""),
            start("b from-kafka --tls-ca broker.pem", "right-secret"),
        ];
        assert_eq!(data(&await_records(&open(&sandbox, "b"), 1)), ["private"]);
        assert!(!bridges.map(Bridge::stop).concat().contains("right-secret"));
    });
    for log in ["a", "b"] {
        let exported = String::from_utf8(sandbox.run(&format!("export {log}")).0.stdout).unwrap();
        assert!(exported.contains("bridge/") && !exported.contains("secret"));
    }
}

#[test]
fn a_certificate_for_another_address_is_refused() {
    let sandbox = Sandbox::new();
    let (own, key) = certificate(&sandbox, "broker", "127.0.0.2");
    let tls = server().with_no_client_auth().with_single_cert(vec![own], key).unwrap();
    with_gateway(Kafka::mock(1, 1), &Rules { tls: Some(Arc::new(tls)), ..Rules::default() }, |kafka| {
        Bridge::start(&sandbox, kafka, "log from-kafka --tls-ca broker.pem").await_exit(1, &["certificate"]);
    });
}

#[test]
fn bad_settings_are_refused_without_being_quoted() {
    let (sandbox, kafka) = (Sandbox::new(), Kafka::mock(1, 1));
    open(&sandbox, "log");
    for (line, phrase) in [
        ("hunter2", "NAME=VALUE"),
        ("hunter2=x", "no such property"),
        ("sasl.jaas.config=password=\"hunter2\"", "sasl.jaas.config"),
        ("security.protocol=hunter2", "security.protocol"),
        ("enable.idempotence=false", "guarantees"),
        ("delivery.timeout.ms=1000", "guarantees"),
    ] {
        fs::write(sandbox.path("file"), format!("# A comment\n{line}\n")).unwrap();
        let said =
            Bridge::start(&sandbox, &kafka, "log to-kafka --kafka-config file").await_exit(2, &["line 2", phrase]);
        assert!(!said.contains("hunter2"), "{said}");
    }
    Bridge::start(&sandbox, &kafka, "log to-kafka --tls-ca missing.pem").await_exit(2, &["ssl.ca.location"]);
    let command = sandbox.command("bridge log to-kafka --kafka-topic t --brokers me:hunter2@127.0.0.1:1");
    assert!(!Bridge::spawn(command).await_exit(2, &["HOST:PORT"]).contains("hunter2"));
}

#[test]
fn tls_in_a_file_is_never_passed_over() {
    let sandbox = Sandbox::new();
    let (own, key) = certificate(&sandbox, "broker", "127.0.0.1");
    let tls = server().with_no_client_auth().with_single_cert(vec![own], key).unwrap();
    let text = "# Caf\u{e9}\nssl.ca.location=broker.pem\n";
    let files = [
        text.replace('\n', "\r").into_bytes(),
        format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        text.chars().map(|latin_1| latin_1 as u8).collect(),
    ];
    with_gateway(Kafka::mock(1, 1), &Rules { tls: Some(Arc::new(tls)), ..Rules::default() }, |kafka| {
        let start = |file: &[u8]| {
            fs::write(sandbox.path("file"), file).unwrap();
            Bridge::start(&sandbox, kafka, "log from-kafka --kafka-config file")
        };
        files.iter().for_each(|file| start(file).await_saying("following"));
        start(b"ssl.keystore.location=missing.p12").await_exit(2, &["ssl.keystore.location"]);
        start(b"\r\nsasl.password=caf\xe9").await_exit(2, &["line 2", "UTF-8"]);
    });
}
