//! Strikes the plan's secrets from all that a channel gives back: answers, errors and notes.

use async_trait::async_trait;
use encoding_rs::{Encoding, UTF_8};
use mime::{CHARSET, Mime};
use stepwell_rules::effect::{FolderEntry, Head, Refusal};
use stepwell_rules::run::Effect;

use super::secrets::SecretValues;
use super::{Channel, Finding, Sent, Unopened};

pub struct Redacting {
    inner: Box<dyn Channel>,
    secrets: SecretValues,
}

impl Redacting {
    pub fn wrap(
        opened: Result<Box<dyn Channel>, Unopened>,
        secrets: SecretValues,
    ) -> Result<Box<dyn Channel>, Unopened> {
        match opened {
            _ if secrets.is_empty() => opened,
            Ok(inner) => Ok(Box::new(Self { inner, secrets })),
            Err(why) => Err(secrets.redact_unopened(why)),
        }
    }
}

#[async_trait]
impl Channel for Redacting {
    fn target(&self) -> Option<String> {
        self.inner.target()
    }

    async fn examine(&mut self, effect: &Effect) -> Finding {
        self.inner.examine(effect).await
    }

    async fn prepare(&mut self) -> Result<Option<String>, Refusal> {
        self.inner.prepare().await.map_err(|refusal| self.secrets.redact_refusal(refusal))
    }

    fn wants_new_credentials(&self, renewals: u32) -> bool {
        self.inner.wants_new_credentials(renewals)
    }

    async fn send(&mut self) -> Sent {
        let (sent, secrets) = (self.inner.send().await, &self.secrets);
        match sent {
            Sent::Answered { head, body, impact } => {
                let (head, body) = secrets.redact_answer(head, body.into());
                Sent::Answered { head, body: body.into(), impact }
            }
            Sent::Never(refusal) => Sent::Never(secrets.redact_refusal(refusal)),
            Sent::Lost(why) => Sent::Lost(secrets.redact_text(why)),
        }
    }
}

impl SecretValues {
    pub(super) fn redact_unopened(&self, why: Unopened) -> Unopened {
        match why {
            Unopened::Secret(why) => Unopened::Secret(self.redact_text(why)),
            Unopened::Refused(refusal) => Unopened::Refused(self.redact_refusal(refusal)),
        }
    }

    fn redact_refusal(&self, refusal: Refusal) -> Refusal {
        Refusal { message: self.redact_text(refusal.message), ..refusal }
    }

    fn redact_answer(&self, head: Head, mut body: Vec<u8>) -> (Head, Vec<u8>) {
        let charset = charset_of(&head).unwrap_or(UTF_8);
        let head = match head {
            Head::Exit { status, stdout_bytes } => {
                let stderr = self.redact_document(body.split_off(stdout_bytes), UTF_8);
                let mut body = self.redact_document(body, UTF_8);
                let stdout_bytes = body.len();
                body.extend(stderr);
                return (Head::Exit { status, stdout_bytes }, body);
            }
            Head::Http { status, headers } => {
                let header = |(name, value)| (self.redact_text(name), self.redact_text(value));
                Head::Http { status, headers: headers.into_iter().map(header).collect() }
            }
            Head::Entries(entries) => {
                let entry = |entry: FolderEntry| FolderEntry {
                    name: self.redact_text(entry.name),
                    ..entry
                };
                Head::Entries(entries.into_iter().map(entry).collect())
            }
            Head::Error { code, message } => {
                Head::Error { code, message: self.redact_text(message) }
            }
            Head::Done | Head::Tool { .. } | Head::Rpc { .. } => head,
        };
        (head, self.redact_document(body, charset))
    }
}

fn charset_of(head: &Head) -> Option<&'static Encoding> {
    let kind: Mime = head.header("content-type")?.parse().ok()?;
    Encoding::for_label(kind.get_param(CHARSET)?.as_str().as_bytes())
}
