//! The parser of names, on every short text of the characters that matter to it.

use crate::error::Code;
use crate::uri::Uri;

#[test]
fn a_name_is_refused_or_has_one_plain_form() {
    const PIECES: [char; 8] = ['a', '/', '.', '%', '?', '\\', '\0', 'é'];
    const REFUSALS: [Code; 2] = [Code::InvalidArgument, Code::FailedPrecondition];
    let mut accepted = 0;
    for len in 0..=6 {
        for number in 0..PIECES.len().pow(len) {
            let piece = |place| PIECES[number / PIECES.len().pow(place) % PIECES.len()];
            let text: String = "s3://".chars().chain((0..len).map(piece)).collect();
            match Uri::parse(&text) {
                Err(error) => assert!(REFUSALS.contains(&error.code), "{text:?}"),
                Ok(uri) => {
                    assert!(
                        uri.key.parts().all(|part| part.as_ref() != ".."),
                        "{text:?}"
                    );
                    assert_eq!(Uri::parse(&uri.to_string()).ok(), Some(uri), "{text:?}");
                    accepted += 1;
                }
            }
        }
    }
    assert!(accepted > 1000, "only {accepted} names were accepted");
}
