//! TLS to PostgreSQL. Where Stepwell is to do as libpq does, `psql` is tried too.

use rcgen::{
    BasicConstraints, CertificateParams, CertificateRevocationListParams, CertifiedIssuer, DnType,
    IsCa, KeyIdMethod, KeyPair, RevokedCertParams, SigningKey, date_time_ymd,
};
use x509_cert::der::asn1::BitString;
use x509_cert::der::{Decode, Encode};

use crate::postgres::{PASSWORD, both_accept, both_refuse, home, list, set_mode, write_private};
use crate::support::Site;
use crate::support::postgres::Cluster;

const TLS_ONLY: &str = "hostssl all all 127.0.0.1/32 scram-sha-256\n";
/// It is not a loopback address, and yet it leads to a server that listens only on 127.0.0.1.
const OFF_LOOPBACK: &str = "0.0.0.0";
const SERIAL: u64 = 7;

fn subject(common_name: &str, other_names: &[&str]) -> CertificateParams {
    let other_names: Vec<_> = other_names.iter().map(|name| name.to_string()).collect();
    let mut subject = CertificateParams::new(other_names).unwrap();
    subject.distinguished_name.push(DnType::CommonName, common_name);
    subject.serial_number = Some(SERIAL.into());
    subject
}

struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    /// Writes its certificate to `NAME.pem`.
    fn new(site: &Site, name: &str) -> Self {
        let mut own = subject(name, &[]);
        (own.is_ca, own.serial_number) = (IsCa::Ca(BasicConstraints::Unconstrained), None);
        let issuer = CertifiedIssuer::self_signed(own, KeyPair::generate().unwrap()).unwrap();
        site.write(&format!("{name}.pem"), issuer.pem());
        Self(issuer)
    }

    /// Writes `FILE.crt` and `FILE.key`.
    fn issue(&self, site: &Site, file: &str, subject: &CertificateParams) {
        let key = KeyPair::generate().unwrap();
        site.write(&format!("{file}.crt"), subject.signed_by(&key, &self.0).unwrap().pem());
        write_private(site, &format!("{file}.key"), key.serialize_pem());
    }

    /// The same in X.509 v1, which the recipe in PostgreSQL's manual gives with OpenSSL 3.0.
    fn issue_v1(&self, site: &Site, file: &str, common_name: &str) {
        self.issue(site, file, &subject(common_name, &[]));
        let file = format!("{file}.crt");
        let new = pem::parse(site.read(&file)).unwrap();
        let mut old = x509_cert::Certificate::from_der(new.contents()).unwrap();
        (old.tbs_certificate.version, old.tbs_certificate.extensions) =
            (x509_cert::Version::V1, None);
        let signature = self.0.key().sign(&old.tbs_certificate.to_der().unwrap()).unwrap();
        old.signature = BitString::from_bytes(&signature).unwrap();
        site.write(&file, pem::encode(&pem::Pem::new("CERTIFICATE", old.to_der().unwrap())));
    }

    fn revoke(&self, site: &Site, file: &str, serial: u64) {
        let (this_update, next_update) = (date_time_ymd(2020, 1, 1), date_time_ymd(2999, 1, 1));
        let list = CertificateRevocationListParams {
            this_update,
            next_update,
            crl_number: 1.into(),
            issuing_distribution_point: None,
            revoked_certs: vec![RevokedCertParams {
                serial_number: serial.into(),
                revocation_time: this_update,
                reason_code: None,
                invalidity_date: None,
            }],
            key_identifier_method: KeyIdMethod::Sha256,
        };
        site.write(file, list.signed_by(&self.0).unwrap().pem().unwrap());
    }
}

/// A server with the site's `server.crt`, which trusts `ours.pem` for clients, and its URL.
fn serve(site: &Site, rules: &str) -> (Cluster, String) {
    site.write("pg_hba.conf", rules);
    site.write("postgresql.auto.conf", "ssl_ca_file = 'ours.pem'\n");
    let files = ["server.crt", "server.key", "ours.pem", "pg_hba.conf", "postgresql.auto.conf"];
    let cluster = Cluster::start(&files.map(|file| site.path(file)));
    let url = format!("{}/postgres", cluster.url);
    (cluster, url)
}

#[test]
fn each_sslmode_checks_what_it_checks_in_libpq() {
    let site = home();
    let (ours, _) = (Authority::new(&site, "ours"), Authority::new(&site, "a stranger"));
    ours.issue(&site, "server", &subject("localhost", &["127.0.0.1", "db.test"]));
    let (_cluster, url) = serve(&site, TLS_ONLY);
    let with = |query: &str| format!("{url}?hostaddr=127.0.0.1&{query}");

    for query in [
        "sslmode=allow",
        "sslmode=prefer",
        "sslmode=require&channel_binding=require",
        "sslmode=require&sslrootcert=ours.pem&host=localhost",
        "sslmode=verify-ca&sslrootcert=ours.pem&host=localhost",
        "sslmode=verify-full&sslrootcert=ours.pem",
        "sslmode=verify-full&sslrootcert=ours.pem&host=db.test&ssl_max_protocol_version=TLSv1.2",
    ] {
        both_accept(&site, &with(query));
    }
    for (query, why) in [
        ("sslmode=disable", "pg_hba.conf"),
        ("sslmode=verify-ca", "no trusted authority"),
        ("sslmode=verify-full", "no trusted authority"),
        ("sslrootcert=a%20stranger.pem", "no trusted authority"),
        ("sslmode=require&sslrootcert=a%20stranger.pem", "no trusted authority"),
        ("sslmode=verify-ca&sslrootcert=a%20stranger.pem", "no trusted authority"),
        ("sslmode=verify-full&sslrootcert=ours.pem&host=localhost", "not valid for name"),
        ("sslmode=verify-full&sslrootcert=plan.toml", "PEM"),
    ] {
        both_refuse(&site, &with(query), why);
    }

    site.set_env("PGSSLMODE", "require");
    site.write(".postgresql/root.crt", site.read("a stranger.pem"));
    both_refuse(&site, &url, "no trusted authority");
    site.set_env("PGSSLROOTCERT", "ours.pem");
    ours.revoke(&site, ".postgresql/root.crl", SERIAL + 1);
    both_accept(&site, &url);
    ours.revoke(&site, ".postgresql/root.crl", SERIAL);
    both_refuse(&site, &url, "Revoked");
}

#[test]
fn off_loopback_the_server_must_prove_itself_unless_an_sslmode_is_set() {
    let site = home();
    let plain = Cluster::shared().database().replace("127.0.0.1", OFF_LOOPBACK);
    list(&site, &plain).exits(2).says("offers no TLS").says("set sslmode=disable");
    both_accept(&site, &format!("{plain}?sslmode=disable"));
    both_accept(&site, &format!("{plain}?sslmode=prefer"));

    Authority::new(&site, "ours").issue(&site, "server", &subject("db", &[OFF_LOOPBACK]));
    let (_cluster, near) = serve(&site, TLS_ONLY);
    let far = near.replace("127.0.0.1", OFF_LOOPBACK);
    both_accept(&site, &near);
    list(&site, &far)
        .exits(2)
        .says("no trusted authority")
        .says("sslrootcert")
        .says("sslmode=require");
    both_accept(&site, &format!("{far}?sslmode=require"));
    site.write(".postgresql/root.crt", site.read("ours.pem"));
    both_accept(&site, &far);
    list(&site, &format!("{far}?host=db.test&hostaddr={OFF_LOOPBACK}"))
        .exits(2)
        .says("not valid for name");
}

#[test]
fn a_version_1_certificate_does_where_it_is_not_verified() {
    let site = home();
    Authority::new(&site, "ours").issue_v1(&site, "server", "127.0.0.1");
    let (_cluster, url) = serve(&site, TLS_ONLY);
    for query in
        ["", "?sslmode=require&channel_binding=require", "?ssl_max_protocol_version=TLSv1.2"]
    {
        both_accept(&site, &format!("{url}{query}"));
    }
    list(&site, &format!("{url}?sslrootcert=ours.pem"))
        .exits(2)
        .says("X.509 v1")
        .says("subjectAltName");
}

#[test]
fn a_self_signed_certificate_is_its_own_authority_and_its_common_name_counts() {
    let site = home();
    let own = Authority::new(&site, "*.db.test").0;
    site.write("ours.pem", own.pem());
    site.write("server.crt", own.pem());
    site.write("server.key", own.key().serialize_pem());
    let (_cluster, url) = serve(&site, "host all all 127.0.0.1/32 scram-sha-256\n");
    let verified = format!("{url}?hostaddr=127.0.0.1&sslmode=verify-full&sslrootcert=ours.pem");
    both_accept(&site, &format!("{verified}&host=a.db.test"));
    both_refuse(&site, &format!("{verified}&host=a.b.db.test"), "not valid for name");

    // Another with the same name is another authority.
    site.write(".postgresql/root.crt", Authority::new(&site, "*.db.test").0.pem());
    both_refuse(&site, &format!("{url}?sslmode=verify-ca"), "no trusted authority");
    both_accept(&site, &format!("{url}?sslmode=prefer"));
}

#[test]
fn a_client_certificate_logs_in() {
    let site = home();
    let ours = Authority::new(&site, "ours");
    ours.issue(&site, "server", &subject("db", &["127.0.0.1"]));
    ours.issue(&site, "client", &subject("tester", &[]));
    Authority::new(&site, "stranger").issue(&site, "forged", &subject("tester", &[]));
    let (_cluster, url) = serve(&site, "hostssl all all 127.0.0.1/32 cert\n");
    let url = format!("{}?sslmode=require", url.replace(&format!(":{PASSWORD}"), ""));

    both_refuse(&site, &url, "requires a valid client certificate");
    both_accept(&site, &format!("{url}&sslcert=client.crt&sslkey=client.key"));
    both_refuse(
        &site,
        &format!("{url}&sslcert=forged.crt&sslkey=forged.key&ssl_max_protocol_version=TLSv1.2"),
        "sslcert",
    );
    both_refuse(&site, &format!("{url}&sslcert=client.crt&sslkey=forged.key"), "is not the key of");
    both_refuse(&site, &format!("{url}&sslcert=client.crt"), "has no key");

    ours.issue_v1(&site, ".postgresql/postgresql", "tester");
    both_accept(&site, &url);
    list(&site, &format!("{url}&sslcertmode=disable")).exits(2).says("client certificate");
    set_mode(&site, ".postgresql/postgresql.key", 0o644);
    both_refuse(&site, &url, "chmod 600");
}
