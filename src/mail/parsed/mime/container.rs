//! Opens the parts that pack other parts: opaque S/MIME and `winmail.dat`. What they hold becomes their children.

use super::super::{Findings, Unreadable, invisible, smime, tnef};
use super::{ATTACHED_DEPTH, Buffers, Disposition, Part, has_room};

impl<'a> Part<'a> {
    pub(super) fn open_container(&mut self, buffers: &'a Buffers, findings: &mut Findings) {
        let is_named = |name: &str| self.filename.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(name));
        // A `.p7m` file with a name of its own is a signed document, and not the message.
        let is_smime = is_named("smime.p7m")
            || (self.media_type().ends_with("pkcs7-mime")
                && self.content_type.get("smime-type") != Some("certs-only")
                && (self.depth == 0 || self.filename.is_none()));
        let is_tnef = is_named("winmail.dat") || self.media_type().ends_with("ms-tnef");
        if !(is_smime || is_tnef) || !has_room(self.depth + ATTACHED_DEPTH, findings) {
            return;
        }
        if is_smime {
            self.open_smime(buffers, findings);
        } else {
            self.open_tnef(buffers, findings);
        }
        if !self.children.is_empty() {
            self.content_type.token = "multipart/mixed".to_owned();
        }
    }

    fn open_smime(&mut self, buffers: &'a Buffers, findings: &mut Findings) {
        match smime::open(&self.bytes()) {
            smime::Container::Signed(content) => {
                let depth = self.depth + ATTACHED_DEPTH;
                self.children.push(Self::parse(buffers.alloc(content), "text/plain", depth, buffers, findings));
            }
            smime::Container::Encrypted => self.unreadable = Some(Unreadable::Smime),
            smime::Container::Unknown if self.content_type.get("smime-type") == Some("enveloped-data") => {
                self.unreadable = Some(Unreadable::Smime);
            }
            smime::Container::Unknown => self.unreadable = Some(Unreadable::SmimeContainer),
        }
    }

    fn open_tnef(&mut self, buffers: &'a Buffers, findings: &mut Findings) {
        let Some(archive) = tnef::open(buffers.alloc(self.bytes().into_owned())) else { return };
        let depth = self.depth + ATTACHED_DEPTH;
        let html = archive.html_body.map(|html| ("text/html; charset=utf-8", html));
        let body = html.or(archive.plain_body.map(|plain| ("text/plain; charset=utf-8", plain)));
        let unreadable = (body.is_none() && archive.has_rtf_body).then_some(Unreadable::OutlookRichText);
        let (content_type, text) = body.unwrap_or(("text/plain", String::new()));
        let source = buffers.alloc(format!("Content-Type: {content_type}\n\n{text}").into_bytes());
        let body = Self::parse(source, "text/plain", depth, buffers, findings);
        self.children.push(Self { disposition: Disposition::Fallback, unreadable, ..body });
        for file in archive.files {
            if !has_room(depth, findings) {
                break;
            }
            let filename = file.name.map(|name| invisible::line(&name, findings)).filter(|name| !name.is_empty());
            let guessed = filename.as_ref().and_then(|name| mime_guess::from_path(name).first_raw());
            // The type is set afterwards, or `parse` would try to open an empty `.p7m` as a container.
            let mut part = Self::parse(b"", "application/octet-stream", depth, buffers, findings);
            if let Some(guessed) = guessed {
                part.content_type.token = guessed.to_owned();
            }
            self.children.push(Self { disposition: Disposition::Attachment, filename, body: file.bytes, ..part });
        }
    }
}
