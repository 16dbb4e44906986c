//! Opens the S/MIME container (RFC 5652) of a message that was signed opaquely. The signature is not checked.

use yasna::{ASN1Result, BERReader, Tag};

const SIGNED_DATA: [u64; 7] = [1, 2, 840, 113549, 1, 7, 2];
const ENVELOPED_DATA: [u64; 7] = [1, 2, 840, 113549, 1, 7, 3];
const AUTH_ENVELOPED_DATA: [u64; 9] = [1, 2, 840, 113549, 1, 9, 16, 1, 23];

pub enum Container {
    /// The MIME part that was signed.
    Signed(Vec<u8>),
    Encrypted,
    /// Damaged, or of a type that we do not read.
    Unknown,
}

pub fn open(bytes: &[u8]) -> Container {
    let mut container = Container::Unknown;
    // The parse always ends in an error, because the certificates and signatures after the content are left unread.
    let _ = yasna::parse_ber(bytes, |reader| {
        reader.read_sequence(|fields| {
            let content_type = fields.next().read_oid()?;
            let content_type = content_type.components().as_slice();
            if content_type == SIGNED_DATA {
                fields.next().read_tagged(Tag::context(0), |signed| read_signed_data(signed, &mut container))?;
            } else if content_type == ENVELOPED_DATA || content_type == AUTH_ENVELOPED_DATA {
                container = Container::Encrypted;
            }
            Ok(())
        })
    });
    container
}

fn read_signed_data(reader: BERReader, container: &mut Container) -> ASN1Result<()> {
    reader.read_sequence(|fields| {
        let _version = fields.next().read_u8()?;
        let _digest_algorithms = fields.next().read_der()?;
        fields.next().read_sequence(|content| {
            let _content_type = content.next().read_oid()?;
            *container = Container::Signed(content.next().read_tagged(Tag::context(0), |octets| octets.read_bytes())?);
            Ok(())
        })
    })
}
