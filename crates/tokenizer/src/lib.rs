//! Reads a `tokenizer.json`, which is most of the work of starting momentd.
//!
//! The parser is generic, and so is compiled where it is called. In a crate of its own, it is optimised even when
//! momentd is not.

use std::panic::catch_unwind;

pub use tokenizers::Tokenizer;
use tokenizers::models::bpe::BPE;
use tokenizers::{
    DecoderWrapper, NormalizerWrapper, PostProcessorWrapper, PreTokenizerWrapper, TokenizerImpl,
};

type Bpe = TokenizerImpl<BPE, NormalizerWrapper, PreTokenizerWrapper, PostProcessorWrapper, DecoderWrapper>;

/// `Tokenizer`'s own parser copies the vocabulary three times to find out its kind, so the usual kind is tried first.
pub fn parse(json: &str) -> tokenizers::Result<Tokenizer> {
    // The library panics on a merge that is longer than every token.
    catch_unwind(|| serde_json::from_str::<Bpe>(json).map(Tokenizer::from).or_else(|_| json.parse()))
        .unwrap_or_else(|_| Err("its merges do not fit its vocabulary".into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tokens(model: &str, text: &str) -> tokenizers::Result<Vec<u32>> {
        let json = format!(r#"{{"normalizer": {{"type": "Lowercase"}}, "model": {model}}}"#);
        Ok(parse(&json)?.encode(text, false)?.get_ids().to_vec())
    }

    #[test]
    fn any_kind_of_model_is_read_and_a_broken_one_is_an_error() {
        let pairs = r#"{"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": [["a", "b"]]}"#;
        assert_eq!(tokens(pairs, "ABB").unwrap(), [2, 1]);
        let unigram = r#"{"type": "Unigram", "vocab": [["a", -1.0], ["b", -1.0], ["bb", -1.0]]}"#;
        assert_eq!(tokens(unigram, "ABB").unwrap(), [0, 2]);
        for (token, words) in [("ba", "`ab` out of vocabulary"), ("c", "merges do not fit")] {
            let error = tokens(&pairs.replace("\"ab\"", &format!("\"{token}\"")), "a").unwrap_err();
            assert!(error.to_string().contains(words), "{error}");
        }
    }
}
